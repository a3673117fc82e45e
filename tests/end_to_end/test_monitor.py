"""From a simulated strap that plays a real ECG, through `vitalgate monitor`, to a browser."""

import re
import signal
import subprocess

import wfdb
from playwright.sync_api import expect
from scipy.signal import resample_poly

from tests.edge.dashboards.support import chromium
from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE
from tests.support.gadgets import ECG, H10, Strap

OURS, OTHERS = "A0:9E:1A:12:34:56", "F0:00:00:00:00:0B"
ALARM = re.compile("ventricular.fibrillation", re.IGNORECASE)


def test_a_real_ventricular_fibrillation_reaches_the_page(data, radio, tmp_path):
    record = wfdb.read_record(data / "recordings/cudb/cu01", layout="uniform")
    # It is sampled at 125 Hz, and the fibrillation begins at 214 s.
    ecg_mv = resample_poly(record.signals.values[208 * 125 : 300 * 125, 0], 130, 125)
    radio.bring(strap := H10(OURS, ecg_mv), Strap(OTHERS))
    command = [*VITALGATE, "monitor", "--port", "0", "--seconds", "0.2"]
    environment = radio.environment | {"XDG_STATE_HOME": str(tmp_path)}
    with (
        (log := tmp_path / "log").open("w") as file,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=file, stderr=file, env=environment
        ) as monitor,
    ):
        try:
            monitor.stdin.write(b"1\n")
            monitor.stdin.close()
            url = wait_until(lambda: re.search(r"Open (\S+)", log.read_text()))[1]
            with chromium() as browser:
                (page := browser.new_page()).goto(url)
                expect(page.get_by_text(OURS).first).to_be_visible(timeout=30_000)
                assert strap.streaming == {ECG: 130} and not ALARM.search(page.inner_text("body"))
                expect(page.get_by_text(ALARM).first).to_be_visible(timeout=60_000)
                expect(page.get_by_role("button", name="Acknowledge").first).to_be_visible()
        finally:
            monitor.send_signal(signal.SIGINT)
    assert (monitor.returncode, strap.streaming, radio.attempts) == (0, {}, [OURS])
    assert not re.search("WARNING|Traceback", log.read_text()), log.read_text()
    history = [*VITALGATE, "history", tmp_path / "vitalgate/monitor/gateway.toml"]
    assert ALARM.search(subprocess.run(history, capture_output=True, text=True).stdout)
