"""The HTTP server of a real daemon, and who may read it."""

import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.edge.dashboards.support import WEB, WELL, board, edit_config, fetch, page_url, send
from tests.support.broker import free_port, wait_until
from tests.support.certificates import make_certificates
from tests.support.core import T0
from tests.support.daemon import VITALGATE
from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.dashboards.access import SESSION_S, Access
from vitalgate_edge.dashboards.server import MAX_CONNECTIONS, MAX_REQUEST_BYTES
from vitalgate_edge.errors import UserError

TOKEN = "correct:horse-battery"


@pytest.fixture(scope="module")
def locked(tmp_path_factory):
    path = tmp_path_factory.mktemp("token") / "token"
    path.write_text(f"{TOKEN}\n")
    return Access(WebConfig(host="0.0.0.0", token_file=path, allow_plaintext=True))


def test_the_page_answers_only_under_a_loopback_name(broker, gateway_with):
    gateway = gateway_with(WEB).start()
    assert urlsplit(page_url(gateway)).hostname == "127.0.0.1"
    send(broker.client(), "patient-17", WELL)
    wait_until(lambda: board(gateway, "search=patient-17")["people"])
    assert "default-src 'none'" in fetch(gateway, "/").headers["Content-Security-Policy"]
    assert "vitalgate_diagnoses_total 1\n" in fetch(gateway, "/metrics").text
    for host in ("localhost", "LOCALHOST:9000", "[::1]:80"):
        assert fetch(gateway, "/board.json", Host=host).status == 200
    for host in ("site.example", "localhost.site.example", "127.0.0.1.site.example", "[", ""):
        assert fetch(gateway, "/board.json", Host=host).status == 403
    assert fetch(gateway, "/board.json", "POST").status == 403
    assert fetch(gateway, "/../web.py").status == 404
    assert fetch(gateway, "/board.json?limit=many").status == 400
    assert fetch(gateway, "/", Cookie="x" * MAX_REQUEST_BYTES).status == 431
    assert "patient-17" not in gateway.log

    assert fetch(gateway, "/healthz").status == fetch(gateway, "/healthz", "HEAD").status == 200
    broker.stop()
    wait_until(lambda: fetch(gateway, "/healthz").status == 503)
    broker.start()
    wait_until(lambda: fetch(gateway, "/healthz").text == "ok\n")


def test_idle_clients_hold_up_neither_the_page_nor_diagnoses_nor_a_stop(broker, gateway_with):
    gateway, client = gateway_with(WEB).start(), broker.client("vitalgate/g/diagnosis/#")
    address = "127.0.0.1", urlsplit(page_url(gateway)).port
    with ExitStack() as stack:
        idle = [
            stack.enter_context(socket.create_connection(address, timeout=5))
            for _ in range(MAX_CONNECTIONS + 1)
        ]
        assert idle[0].recv(1) == b""
        send(client, "p1", WELL)
        client.wait_for("#")
        assert fetch(gateway, "/").status == 200
        gateway.stop()


def test_a_token_guards_all_but_the_health_check_and_can_be_changed(gateway_with, tmp_path):
    (tmp_path / "token").write_text(TOKEN)
    gateway = gateway_with(f'{WEB}token_file = "token"').start()

    def status(path, token):
        return fetch(gateway, path, Authorization=f"Bearer {token}", Host="gateway.lan").status

    for path in ("/", "/wearer.html", "/board.json", "/devices.json", "/metrics"):
        assert fetch(gateway, path).status == status(path, TOKEN[:-1]) == 401
        assert status(path, TOKEN) == 200
    wait_until(lambda: fetch(gateway, "/healthz").text == "ok\n")

    (tmp_path / "token").write_text("")
    gateway.reload()
    wait_until(lambda: "keeps its old token" in gateway.log)
    assert (status("/", ""), status("/", TOKEN)) == (401, 200)
    (tmp_path / "token").write_text(TOKEN[::-1])
    gateway.reload()
    wait_until(lambda: status("/", TOKEN) == 401)
    assert status("/", TOKEN[::-1]) == 200
    assert TOKEN not in gateway.log and TOKEN[::-1] not in gateway.log


@given(st.sampled_from(["", "Basic ", "Bearer ", "20454."]), st.binary(max_size=40))
def test_no_other_token_or_session_is_admitted(locked, start, rest):
    assert not locked.admits_bearer(text := start + rest.decode("latin-1"))
    assert not locked.admits_session(text, T0)
    assert locked.admits_bearer(f"bearer {TOKEN}")
    assert locked.admits_session(session := locked.session(T0), T0 + 86_400)
    assert not locked.admits_session(session, T0 + SESSION_S)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"host": "0.0.0.0"}, "set token_file or token_env"),
        ({"host": "::"}, "set token_file or token_env"),
        ({"host": "gateway.lan"}, "set token_file or token_env"),
        ({"host": "0.0.0.0", "token_env": "LONG_TOKEN"}, "allow_plaintext"),
        ({"token_env": "NO_SUCH_TOKEN"}, "NO_SUCH_TOKEN, is not set"),
        ({"token_env": "SHORT_TOKEN"}, "at least 16 characters"),
        ({"token_file": "absent"}, "cannot read"),
        ({"token_file": "absent", "token_env": "SHORT_TOKEN"}, "only one"),
        ({"key_file": "absent"}, "no cert_file"),
        ({"cert_file": "absent"}, "cannot load"),
    ],
)
def test_unsafe_settings_are_refused(settings, cause, monkeypatch, tmp_path):
    monkeypatch.setenv("SHORT_TOKEN", "secret")
    monkeypatch.setenv("LONG_TOKEN", TOKEN)
    settings = {key: tmp_path / text if "file" in key else text for key, text in settings.items()}
    with pytest.raises(UserError, match=cause):
        Access(WebConfig(**settings))


def test_check_refuses_a_page_beyond_loopback_with_no_token(gateway_with):
    gateway = gateway_with('[web]\nhost = "0.0.0.0"')
    result = subprocess.run([*VITALGATE, "check", gateway.config], capture_output=True, text=True)
    assert result.returncode == 2 and "set token_file or token_env" in result.stderr


def test_a_busy_port_stops_no_diagnosis_and_is_tried_again(broker, gateway_with):
    client = broker.client("vitalgate/#")
    with socket.create_server(("127.0.0.1", 0)) as other:
        gateway = gateway_with(f"[web]\nport = {other.getsockname()[1]}").start()
        send(client, "p1", WELL)
        client.wait_for("vitalgate/g/diagnosis/#")
        assert "another host or port" in client.heard("vitalgate/g/health")[0]["problems"][0]
    wait_until(lambda: client.heard("vitalgate/g/health")[-1]["problems"] == [])
    assert fetch(gateway, "/").status == 200


def test_plain_http_beyond_loopback_is_refused_and_diagnosis_goes_on(
    broker, gateway_with, tmp_path
):
    (tmp_path / "token").write_text(TOKEN)
    client = broker.client("vitalgate/#")
    gateway = gateway_with(f'{WEB}host = "0.0.0.0"\ntoken_file = "token"').start()
    send(client, "p1", WELL)
    client.wait_for("vitalgate/g/diagnosis/#")
    assert "allow_plaintext" in client.heard("vitalgate/g/health")[0]["problems"][0]
    assert "live page at" not in gateway.log


def test_a_reload_with_a_mistake_keeps_the_old_page(broker, gateway_with):
    table = f"[web]\nport = {free_port()}\n"
    gateway = gateway_with(table).start()
    for mistake, cause in [
        (f'{table}token_file = "mistyped"\n', "mistyped"),
        (f"[web]\nport = {broker.port}\n", "cannot serve"),
    ]:
        edit_config(gateway, table, table := mistake)
        wait_until(lambda cause=cause: cause in gateway.log)
        assert fetch(gateway, "/").status == 200
    assert "[web] keeps its old settings" in gateway.log


def test_a_reload_moves_the_page_to_another_name_for_its_own_port(gateway_with):
    gateway = gateway_with(f"[web]\nport = {free_port()}\n").start()
    edit_config(gateway, "[web]", '[web]\nhost = "localhost"')
    wait_until(lambda: "localhost" in page_url(gateway))
    assert fetch(gateway, "/").status == 200


def test_a_reload_turns_on_tls_and_turns_the_page_off(gateway_with, tmp_path):
    make_certificates(tmp_path)
    gateway, tls = gateway_with(WEB).start(), 'cert_file = "server.crt"\nkey_file = "server.key"\n'
    edit_config(gateway, WEB, WEB + tls)
    wait_until(lambda: page_url(gateway).startswith("https"))
    context = ssl.create_default_context(cafile=tmp_path / "ca.crt")
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=context))
    with opener.open(page_url(gateway)) as response:
        assert b"<title>vitalgate" in response.read()
    edit_config(gateway, WEB + tls, "")

    def is_closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", urlsplit(page_url(gateway)).port)) != 0

    wait_until(is_closed)


def test_the_daemon_imports_only_the_settings_until_a_part_is_on():
    code = "import sys, vitalgate_edge.daemon.service; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert [name for name in modules if ".dashboards." in name] == []
    assert {"http.server", "cryptography"}.isdisjoint(modules)
    assert "vitalgate_edge.config.addons" in modules
