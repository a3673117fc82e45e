import pytest

from tests.deploy.shipped_broker import ShippedBroker


@pytest.fixture
def site():
    """Mosquitto as the installer sets it up, with a login for each role."""
    broker = ShippedBroker()
    broker.add("gateway", "g")
    broker.add("wearable", "p17", "in/pulse/p17")
    broker.add("dashboard", "screen")
    broker.add("pusher", "lab")
    with broker:
        yield broker
