import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# No test may reach this machine's own Bluetooth. Those that need a bus start one.
os.environ["DBUS_SYSTEM_BUS_ADDRESS"] = "unix:path=/nonexistent"
# Tests run side by side, and thread pools that fight for the cores are far slower than none.
os.environ.setdefault("OMP_NUM_THREADS", "1")


import pytest
from hypothesis import settings

from tests.support.bluez import Radio
from tests.support.broker import Mosquitto
from tests.support.data import DATA

Mosquitto.checks_messages = True


def pytest_configure(config):
    """Property tests draw the same examples each time, unless `make soak` gives a seed."""
    is_fixed = config.getoption("hypothesis_seed") is None
    settings.register_profile("seeded", derandomize=is_fixed, deadline=None, database=None)
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public tables and recordings, which are read in place."""
    if not DATA.is_dir():
        pytest.skip(f"the public data is not in {DATA}; set VITALGATE_DATA")
    return DATA


@pytest.fixture
def broker():
    """A real Mosquitto on a loopback port of its own."""
    with Mosquitto() as running:
        yield running


@pytest.fixture
def radio(monkeypatch):
    """A simulated Bluetooth adapter, on a private bus that stands in for the system's."""
    with Radio() as simulated:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", simulated.address)
        yield simulated.start()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"nothing may skip in CI: {report.longrepr}"
    return report
