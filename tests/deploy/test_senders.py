"""The shipped topic, the documented rights and the ports for phones, on the real broker."""

import json
import re
import shlex
import ssl
import subprocess
import tomllib

import pytest

from tests.deploy.shipped_broker import DEPLOY
from tests.support.broker import wait_until
from tests.support.core import Core
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.payloads.presets import OPTIONAL_PREFIX, PRESETS
from vitalgate_edge.topics import TopicPattern

EXAMPLES = DEPLOY.parent / "tests/edge/payloads/examples"
# Where each preset's sender publishes, and the login that docs/install.md makes for it.
SENDERS = {
    "polar-hr": ("polar_recorder/HR/A1B2C3D4", "p18"),
    "polar-ecg": ("polar_recorder/ECG/A1B2C3D4", "p18"),
    "sensor-logger": ("sensor-logger", "p19"),
    "esphome": ("bedside/sensor/heart_rate/state", "bedside"),
    "theengs": ("home/TheengsGateway/BTtoMQTT/020000AABB01", "hub"),
    "bluetooth": ("bluetooth/A1B2C3D4", "radio"),
}


@pytest.fixture
def documented_site(site):
    page = (DEPLOY.parent / "docs/install.md").read_text()
    for arguments in re.findall(r"vitalgate-broker add (wearable \S+ '.*')`", page):
        site.add(*shlex.split(arguments))
    site.add("gateway", "radio")
    site.reload()
    return site


def public_certificate(folder, days=2):
    """As a public authority issues them: `fullchain.pem` leads to `root.crt` by an intermediate."""
    folder.mkdir()
    new = "openssl req -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    authority = "-x509 -days 2 -addext keyUsage=keyCertSign"
    for command in [
        f"{new} {authority} -subj /CN=root -keyout root -out root.crt",
        f"{new} {authority} -subj /CN=mid -keyout mid.key -out mid.crt -CA root.crt -CAkey root",
        f"{new} -subj /CN=ward -keyout privkey.pem -out csr -addext subjectAltName=IP:127.0.0.1",
        f"openssl x509 -req -in csr -copy_extensions copy -days {days} -out leaf.crt "
        "-CA mid.crt -CAkey mid.key",
        "openssl x509 -in leaf.crt -outform DER -out leaf.der",
    ]:
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    chain = [(folder / name).read_text() for name in ("leaf.crt", "mid.crt")]
    (folder / "fullchain.pem").write_text("".join(chain))
    return folder


def manage_phones(site, *arguments, cwd=None):
    site.manage("phones", *arguments, cwd=cwd).check_returncode()
    site.stop()
    site.start()


def test_the_shipped_topic_keeps_one_logins_senders_apart(site):
    topic = tomllib.loads((DEPLOY / "gateway.toml").read_text())["streams"]["ecg"]["topic"]
    gateway = site.login("g").subscribe(TopicPattern(topic).filter)
    wearable, devices = site.login("p17"), ["p17", "p17/left", "p17/right"]
    for device in devices:
        assert wearable.publish(f"wearables/{device}", json.dumps({"a": 3, "b": 3}))
    core = Core(toy_model(), f'topic = "{topic}"')
    for message in gateway.subscribe("flush").messages:
        core.wait(1).send(message.payload, message.topic)
    assert [diagnosis["device"] for diagnosis in core.said()] == devices
    assert not core.said("episode")


def test_the_documented_rights_fit_each_presets_topic(documented_site):
    assert set(SENDERS) == {name for name, preset in PRESETS.items() if preset.topic}
    for preset, (topic, login) in SENDERS.items():
        filters = TopicPattern(PRESETS[preset].topic, preset in OPTIONAL_PREFIX).filters
        for wanted, sent in zip(filters, [topic, topic[topic.find("/") :]], strict=False):
            gateway = documented_site.login("g").subscribe(wanted)
            assert documented_site.login(login).publish(sent), sent
            assert not documented_site.login("p17").publish(sent), sent
            assert [message.topic for message in gateway.subscribe("flush").messages] == [sent]
    assert not documented_site.login("p18").publish("/ECG/another-strap")


def test_phones_that_trust_only_a_public_authority_get_diagnoses(documented_site, tmp_path):
    site, public = documented_site, public_certificate(tmp_path / "public")
    root = public / "root.crt"
    with pytest.raises(ssl.SSLCertVerificationError):
        site.login("p18", authority=root)
    manage_phones(site, "fullchain.pem", "privkey.pem", cwd=public)
    site.reload()  # as each new login does
    assert not (site.folder / "phones.key").stat().st_mode & 0o077

    streams = """
        [streams.polar]
        model = "pulse.onnx"
        preset = "polar-hr"
        channels = { a = "hr", b = "correctedHr" }
        [streams.logger]
        model = "pulse.onnx"
        preset = "sensor-logger"
        channels = { a = "accelerometer.x", b = "accelerometer.y" }
    """
    login = f'username = "g"\npassword_file = "{site.folder}/g.password"'
    gateway = GatewayProcess(
        tmp_path, site.url, {"pulse": toy_model()}, broker=login, tables=streams
    )
    dashboard = site.login("screen").subscribe("vitalgate/g/diagnosis/#")
    with gateway.start():
        for preset, port, example, answer in [
            ("polar-hr", 8885, "polar_recorder_hr.json", "polar/A1B2C3D4"),
            ("sensor-logger", 8886, "sensor_logger.json", "logger/phone-demo-01"),
        ]:
            topic, name = SENDERS[preset]
            topic = topic.removeprefix("polar_recorder")  # as the app is installed
            assert not site.login(None, port=port, authority=root).admitted
            phone = site.login(name, port=port, authority=root, client_id="vitalgate-g")
            assert phone.publish(topic, (EXAMPLES / example).read_bytes())
            assert not phone.publish("wearables/p17")
            wait_until(lambda end=answer: any(m.topic.endswith(end) for m in dashboard.messages))
    assert site.log.read_text().count("as vitalgate-g ") == 1

    manage_phones(site, "off")
    assert not (site.folder / "phones.key").exists()
    assert f"port {site.ports[8885]}" not in site.log.read_text().rpartition("starting")[2]


def test_a_certificate_that_cannot_work_is_explained_and_changes_nothing(site, tmp_path):
    public_certificate(tmp_path / "good")
    public_certificate(tmp_path / "old", days=-1)
    for arguments, cause in [
        ("good/fullchain.pem", "a certificate and its key"),
        ("absent.pem good/privkey.pem", "cannot read a PEM certificate from absent.pem"),
        ("good/privkey.pem good/fullchain.pem", "cannot read a PEM certificate"),
        ("good/leaf.der good/privkey.pem", "cannot read a PEM certificate"),
        ("good/fullchain.pem good/fullchain.pem", "cannot read a PEM key"),
        ("good/fullchain.pem old/privkey.pem", "is not the key"),
        ("old/fullchain.pem old/privkey.pem", "has expired"),
    ]:
        done = site.manage("phones", *arguments.split(), cwd=tmp_path)
        assert done.returncode == 2
        assert cause in done.stderr
    assert not list(site.folder.glob("*phones*"))
