import os
import ssl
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


def test_an_authority_made_as_mosquittos_manual_shows_is_trusted(tmp_path, monkeypatch):
    """It has no key usage, and its server's name is only in the subject."""

    def as_in_python_3_13(make=ssl.create_default_context, **options):
        context = make(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    port, key = free_port(), "-nodes -newkey ed25519"
    files = "certfile {folder}/server.crt\nkeyfile {folder}/server.key"
    broker = Mosquitto(f"allow_anonymous true\nlistener {port} 127.0.0.1\n{files}")
    for command in (
        f"req -new -x509 -extensions v3_ca {key} -subj /CN=ca -keyout ca.key -out ca.crt",
        f"req -new {key} -subj /CN=localhost -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt",
    ):
        subprocess.run(["openssl", *command.split()], cwd=broker.folder, check=True)
    with broker:
        for host, status in [("localhost", 0), ("127.0.0.1", 2)]:
            url, trust = f"mqtts://{host}:{port}", f'ca_file = "{broker.folder}/ca.crt"'
            gateway = GatewayProcess(tmp_path, url, {"s": toy_model()}, broker=trust)
            assert main(["check", str(gateway.config)]) == status
