import re
import subprocess

from tests.support.daemon import VITALGATE


def demo(*options):
    done = subprocess.run(
        [*VITALGATE, "demo", *options], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout, done.stderr


def test_the_demo_shows_diagnoses_on_its_own_broker_and_ends():
    shown, log = demo("--duration", "5")
    assert re.search(r"^biopsy +clinic +(ok|uncertain) +(benign|malignant)", shown, re.MULTILINE)
    assert re.search(r"simulated-steady +ok +not_atrial_fibrillation .* 6\d bpm$", shown, re.M)
    assert re.search(r"simulated-fibrillation +ok +atrial_fibrillation .* alarm$", shown, re.M)
    assert not re.search(r"simulated-(steady|early-beats) .* alarm$", shown, re.M)
    assert "WARNING" not in log
    (address,) = re.findall(r"live page at (http://127\.0\.0\.1:\S+)", log)
    assert address in "".join(shown.splitlines()[-24:])


def test_the_demo_plays_your_data_on_your_broker(data, broker):
    client = broker.client("vitalgate/demo/diagnosis/#")
    table = data / "tables/statlog-heart.csv"
    shown, _ = demo("--data", table, "--broker", broker.url, "--speed", "max")
    assert "270 diagnoses arrived" in shown
    assert len(client.wait_for("#", 270)) == 270
