import pytest

from tests.support.bluez import Radio


@pytest.fixture
def radio(monkeypatch):
    """This process and its children reach it in place of the system's bus."""
    with Radio() as simulated:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", simulated.address)
        yield simulated.start()
