import re
import signal

import pytest

from vitalgate_edge.cli.main import main


@pytest.fixture
def vitalgate(capfd, tmp_path, monkeypatch):
    """Runs a command here, where training's libraries are imported once for all tests."""

    def run(command, status=0):
        found = main(command.split())
        shown, log = capfd.readouterr()
        assert found == status and "Traceback" not in log, log
        return shown, log

    monkeypatch.chdir(tmp_path)
    on_termination = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, on_termination)


def test_the_demo_shows_diagnoses_on_its_own_broker_and_ends(vitalgate):
    shown, log = vitalgate("demo --duration 5")
    assert re.search(r"^biopsy +clinic +(ok|uncertain) +(benign|malignant)", shown, re.MULTILINE)
    assert re.search(r"simulated-steady +ok +not_atrial_fibrillation .* 6\d bpm$", shown, re.M)
    assert re.search(r"^simulated-ecg +bed-1 +ok .* alarm: atrial_fibrillation$", shown, re.M)
    assert re.search(r"^simulated-spo2 +bed-1 +ok +8\d % +alarm: low_oxygen$", shown, re.M)
    assert not re.search(r"simulated-(steady|early-beats) .* alarm", shown, re.M)
    assert "WARNING" not in log
    (address,) = re.findall(r"live page at (http://127\.0\.0\.1:\S+)", log)
    assert address in "".join(shown.splitlines()[-24:])


def test_the_demo_plays_your_data_on_your_broker(vitalgate, broker):
    client = broker.client("vitalgate/demo/diagnosis/#")
    assert "Efron" in vitalgate("example diabetes -o own.csv")[0]
    options = f"--regress --target progression --broker {broker.url} --speed max"
    shown, _ = vitalgate(f"demo --data own.csv {options}")
    assert "442 diagnoses arrived" in shown
    first = client.wait_for("#", 442)[0]
    assert re.search(r"^data +own +ok +(\S+)$", shown, re.M)[1] == f"{first['value']:.4g}"


def test_an_example_overwrites_nothing(vitalgate, tmp_path):
    (own := tmp_path / "own.csv").write_text("mine")
    assert "exists already" in vitalgate("example wdbc -o own.csv", status=2)[1]
    assert own.read_text() == "mine"
