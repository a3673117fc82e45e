import os
import subprocess

import pytest

from tests.support.broker import Mosquitto, free_port
from tests.support.certificates import make_certificates
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main

LOGIN = """username = "gateway"
password_env = "BROKER_PASSWORD"
ca_file = "{0}/ca.crt"
cert_file = "{0}/client.crt"
key_file = "{0}/client.key"
"""


@pytest.fixture(scope="module")
def secure():
    """A broker that wants a password, and a client certificate on its second port."""
    port = free_port()
    broker = Mosquitto(
        f"password_file {{folder}}/passwords\nlistener {port} 127.0.0.1\nrequire_certificate true\n"
        "cafile {folder}/ca.crt\ncertfile {folder}/server.crt\nkeyfile {folder}/server.key"
    )
    make_certificates(broker.folder)
    subprocess.run(
        ["mosquitto_passwd", "-c", "-b", broker.folder / "passwords", "gateway", "right"],
        check=True,
    )
    with broker:
        yield broker, f"mqtts://127.0.0.1:{port}", LOGIN.format(broker.folder)


def test_diagnoses_flow_over_tls_with_a_client_certificate(tmp_path, secure):
    broker, url, login = secure
    client = broker.client("vitalgate/g/diagnosis/#", username="gateway", password="right")
    with GatewayProcess(tmp_path, url, {"s": toy_model()}, broker=login) as gateway:
        gateway.start(env=os.environ | {"BROKER_PASSWORD": "right"})
        client.publish("in/s/p1", {"a": [0.123456] * 3000, "b": [1] * 3000})  # several TLS records
        assert len(client.wait_for("#", 3000)) == 3000


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("ca.crt", "other.crt", "certificate verify failed"),
        ("127.0.0.1", "localhost", "Hostname mismatch"),
        ('password_env = "BROKER_PASSWORD"', 'password_file = "wrong"', "Not authorized"),
        ("client.", "other.", "connect to"),
    ],
)
def test_check_names_a_failed_login(tmp_path, secure, monkeypatch, capsys, old, new, cause):
    _, url, login = secure
    monkeypatch.setenv("BROKER_PASSWORD", "right")
    (tmp_path / "wrong").write_text("wrong\n")
    config = GatewayProcess(tmp_path, url, {"s": toy_model()}, broker=login).config
    assert main(["check", str(config)]) == 0
    config.write_text(config.read_text().replace(old, new))
    assert main(["check", str(config)]) == 2
    assert cause in capsys.readouterr().err
