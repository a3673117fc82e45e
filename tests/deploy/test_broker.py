"""The shipped Mosquitto set-up, against the real broker and the real daemon."""

import json
import subprocess

import pytest

from tests.support.broker import wait_until
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main

# Each topic, who may write it, and who may read it.
RIGHTS = {
    "wearables/p17": ("p17", "g other"),
    "wearables/p17/imu": ("p17", "g other"),
    "wearables/p18/imu": ("p18", "g other"),
    "wearables/screen/imu": ("", ""),
    "bluetooth/F0:00:00:00:00:0A": ("g other", "g other"),
    "in/pulse/p17": ("p17", "g other"),
    "in/pulse/p18": ("", ""),
    "vitalgate/g/diagnosis/main/p17": ("g", "g screen"),
    "vitalgate/other/state/main/p17": ("other", "other screen"),
    "vitalgate/g/status": ("g", "g screen lab"),
    "vitalgate/g/health/last": ("g", "g screen lab"),
    "vitalgate/g/update/main": ("g", "g screen lab"),
    "vitalgate-updates/all/main/manifest": ("lab", "g other lab"),
    "homeassistant/device/p17/config": ("g other", "screen"),
    "homeassistant/status": ("screen", "g other screen"),
    "homeassistant/switch/door/config": ("", ""),
}


def gateway_at(site, folder, port=1883, protocol="5", tables=""):
    settings = f'username = "g"\npassword_file = "{site.folder}/g.password"\n'
    url = site.url
    if port != 1883:
        url = f"mqtts://localhost:{site.ports[port]}"
        files = {"ca": "ca.crt", "cert": "gateways/g.crt", "key": "gateways/g.key"}
        settings += "".join(f'{key}_file = "{site.folder / file}"\n' for key, file in files.items())
    settings += f'protocol = "{protocol}"'
    return GatewayProcess(folder, url, {"pulse": toy_model()}, broker=settings, tables=tables)


def record(number):
    return json.dumps({"time": 1767225600 + number, "a": 1, "b": 2})


def test_each_role_has_its_rights_and_no_others(site):
    site.add("wearable", "p18")
    site.add("gateway", "other")
    site.reload()
    logins = {name: site.login(name).subscribe("#") for name in site.passwords}
    for topic, (writers, readers) in RIGHTS.items():
        wrote = {name for name, login in logins.items() if login.publish(topic)}
        read = {
            name
            for name, login in logins.items()
            if topic in [message.topic for message in login.subscribe("#").messages]
        }
        assert (wrote, read) == (set(writers.split()), set(readers.split())), topic


def test_nobody_gets_in_without_a_login(site):
    site.passwords["screen"] = "wrong"
    for port in (1883, 8883):
        assert site.login("p17", port=port).admitted
        assert not site.login(None, port=port).admitted
        assert not site.login("screen", port=port).admitted
    assert not site.login("p17", port=8884).admitted


def test_a_removed_login_is_disconnected(site):
    wearable, dashboard = site.login("p17"), site.login("screen")
    site.manage("remove", "p17").check_returncode()
    site.reload()
    wait_until(lambda: not wearable.paho.is_connected())
    assert not site.login("p17").admitted
    assert dashboard.publish("homeassistant/status")
    assert site.manage("list").stdout == "g\tgateway\nlab\tpusher\nscreen\tdashboard\n"


@pytest.mark.parametrize(("port", "protocol"), [(1883, "5"), (8884, "3.1.1")])
def test_the_gateway_has_every_right_it_needs(site, tmp_path, capsys, port, protocol):
    key, model = tmp_path / "key", tmp_path / "new.onnx"
    assert main(["keygen", str(key)]) == 0
    tables = f'[home_assistant]\n[updates]\nkeys = ["{capsys.readouterr().out.strip()}"]'
    model.write_bytes(toy_model(gain=2.0))
    dashboard = site.login("screen").subscribe("#")
    with gateway_at(site, tmp_path, port, protocol, tables).start() as gateway:
        assert main(["check", str(gateway.config)]) == 0
        assert site.login("p17").publish("in/pulse/p17", record(0))
        for wanted in ("vitalgate/g/diagnosis/pulse/p17", "homeassistant/device/"):
            wait_until(lambda t=wanted: any(m.topic.startswith(t) for m in dashboard.messages))
        push = (
            f"push {model} --stream pulse --all --signing-key {key} --username lab "
            f"--broker mqtts://localhost:{site.ports[8883]} --ca-file {site.folder}/ca.crt "
            f"--password-file {site.folder}/lab.password"
        )
        assert main(push.split()) == 0
        gateway.stop()
    assert gateway.log.count("online at") == 1
    assert "refused" not in gateway.log


def test_what_is_sent_while_the_gateway_is_away_is_kept(site, tmp_path):
    """Past the default queue, at QoS 0, over a restart, and from a client with its id."""
    count = 1500
    with gateway_at(site, tmp_path).start() as gateway:
        gateway.stop()
        wearable = site.login("p17", client_id="vitalgate-g")
        # paho reports a QoS 0 publish too, and `subscribe` would take that for the broker's answer.
        wearable.paho.on_publish = None
        for number in range(count - 1):
            wearable.paho.publish("in/pulse/p17", record(number), qos=0)
        wait_until(lambda: not wearable.paho.want_write())
        wearable.subscribe("flush")
        site.stop()
        site.start()
        assert site.login("p17").publish("in/pulse/p17", record(count - 1))
        dashboard = site.login("screen").subscribe("vitalgate/g/diagnosis/#")
        gateway.start()
        wait_until(lambda: len({message.payload for message in dashboard.messages}) == count)


def test_the_largest_payload_passes_and_a_far_larger_one_does_not(site):
    assert site.login("p17").publish("wearables/p17/imu", bytes(2**20))
    assert not site.login("p17").publish("wearables/p17/imu", bytes(2**21))


def test_a_new_certificate_names_more_hosts_and_passes_strict_checks(site):
    authority = (site.folder / "ca.crt").read_bytes()
    site.manage("certify", "ward.example", "192.0.2.7").check_returncode()
    assert (site.folder / "ca.crt").read_bytes() == authority
    verify = ["openssl", "verify", "-x509_strict", "-purpose", "sslserver", "-CAfile", "ca.crt"]
    for option, host, valid in [
        ("-verify_hostname", "ward.example", True),
        ("-verify_ip", "192.0.2.7", True),
        ("-verify_hostname", "other.example", False),
    ]:
        done = subprocess.run([*verify, option, host, "server.crt"], cwd=site.folder)
        assert (done.returncode == 0) == valid


def test_secrets_are_hashed_and_private(site):
    ours = {path for path in site.folder.rglob("*") if path.is_file()}
    ours -= {*site.folder.glob("*.password"), *site.folder.glob("mosquitto.*"), site.log}
    assert {path.name for path in ours if path.stat().st_mode & 0o077} == {"ca.crt"}
    for password in site.passwords.values():
        assert len(password) == 32
        assert not any(password in path.read_text() for path in ours)


def test_a_bad_request_is_explained_and_changes_nothing(site):
    before = (site.folder / "acl").read_text()
    for arguments, cause in [
        (["add", "wearable", "p17"], "has a login"),
        (["add", "nurse", "ann"], "the role is"),
        (["add", "wearable"], "a role and a name"),
        (["add", "wearable", "bed 4"], "a name has"),
        (["add", "wearable", "ward/4"], "a name has"),
        (["add", "wearable", "vitalgate-g"], "client ids"),
        (["add", "wearable", "p18", "#"], "begins with a word"),
        (["add", "wearable", "p18", "+/p18"], "begins with a word"),
        (["add", "wearable", "p18", "a\nb"], "begins with a word"),
        (["add", "wearable", "p18", "vitalgate/g/#"], "no wearable may"),
        (["add", "dashboard", "wall", "wearables/#"], "only a wearable"),
        (["remove", "p99"], "has no login"),
        (["certify", "a,b"], "not a host name"),
    ]:
        done = site.manage(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert cause in done.stderr
    site.manage("refresh").check_returncode()
    assert (site.folder / "acl").read_text() == before
