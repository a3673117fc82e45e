"""Real notices, to a webhook on loopback. Other hosts' URLs are only read, and get nothing."""

import json
import subprocess
import sys

import pytest

from tests.edge.dashboards.support import ILL, send
from tests.support.broker import free_port, wait_until
from tests.support.webhook import SECRET, serving_webhook
from vitalgate_edge.cli.main import main
from vitalgate_edge.errors import UserError
from vitalgate_edge.notify.errand import Errand
from vitalgate_edge.notify.sending import service_of

HEALTH = "vitalgate/g/health"


@pytest.fixture
def webhook():
    with serving_webhook() as server:
        yield server


def test_a_notice_outlasts_an_outage_and_a_kill_and_escalates(broker, gateway_with, webhook):
    gateway = gateway_with(webhook.table("first") + webhook.table("next", "after_s=1\nnames=true"))
    main(["admit", str(gateway.config), "bed-4", "--device", "p1", "--name", "A Name"])
    client, webhook.status = broker.client("vitalgate/g/#"), 503
    webhook.may_answer.clear()
    gateway.start()
    send(client, "p1", ILL, ILL)
    wait_until(lambda: webhook.tries)
    send(client, "p1", ILL)
    client.wait_for("vitalgate/g/diagnosis/#", 3)  # while the service hangs
    webhook.may_answer.set()
    failure = "cannot send to [[notify]] 1: the service answered with status 503"
    wait_until(lambda: failure in client.heard(HEALTH)[-1]["problems"])
    gateway.kill()
    webhook.status = 200
    gateway.start()
    wait_until(lambda: webhook.told("first") and webhook.told("next"))
    gateway.stop()
    first, second = webhook.told("first")[0], webhook.told("next")[0]
    assert (first["title"], second["title"]) == ("bed-4: ill", "A Name (bed-4): ill")
    assert "A Name" not in str(first) and "Nobody has acknowledged" in second["message"]
    stored = (gateway.state / "alarms.json").read_text()
    assert len(json.loads(stored)["alarms"][0]["told"]) == 2
    assert SECRET not in gateway.log + stored + str(client.payloads())


def test_check_sends_a_test_only_when_asked_and_follows_no_redirect(gateway_with, webhook, capsys):
    gateway = gateway_with('[[notify]]\nurl_file = "url"')
    url = webhook.table("first").split('"')[1]
    (gateway.folder / "url").write_text(f"{url}\r\n", "utf-8-sig")
    check = ["check", str(gateway.config), "--offline"]
    assert (main(check), webhook.tries) == (0, 0)
    assert main([*check, "--notify"]) == 0 and webhook.told("first")[0]["title"] == "Test"
    webhook.status = 307
    assert (main([*check, "--notify"]), webhook.tries) == (2, 2)
    (gateway.folder / "url").write_text(f"json://127.0.0.1:{free_port()}/{SECRET}")
    assert main([*check, "--notify"]) == 2
    said = "".join(capsys.readouterr())
    assert "status 307" in said and "was refused" in said and SECRET not in said


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("json://pager.invalid/{}", "unencrypted"),
        ("json://localhost.invalid/{}", "unencrypted"),
        ("ntfy://pager.invalid/{}", "unencrypted"),
        ("cups://pager.invalid/{}", "unencrypted"),
        ("rsyslog://pager.invalid/?tag={}", "unencrypted"),
        ("kavenegar://abc123/15550100000", "unencrypted"),
        ("mailto://a:{}@mail.invalid", "unencrypted"),
        ("mailtos://a:{}@mail.invalid?mode=insecure", "unencrypted"),
        ("mailto://a:{}@localhost?smtp=mail.invalid&from=a@mail.invalid", "unencrypted"),
        ("nonsense://{}", "cannot use"),
        ("jsons://a.invalid/{}\njson://b.invalid", "one URL"),
    ],
)
def test_a_url_that_is_unsafe_or_wrong_is_refused_and_not_quoted(url, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        service_of(Errand(url.format(SECRET), None, False, None))
    assert SECRET not in str(refusal.value)


def test_a_url_that_is_given_as_its_file_is_not_quoted():
    with pytest.raises(UserError, match="cannot read its url_file") as refusal:
        service_of(Errand(None, f"json://{SECRET}@127.0.0.1", False, None))
    assert SECRET not in str(refusal.value)


def test_urls_that_are_encrypted_local_or_allowed_pass():
    for url in [
        "jsons://pager.invalid/",
        "ntfys://pager.invalid/topic",
        "ntfy://only-a-topic",
        "mailtos://a:b@mail.invalid",
        "tgram://123456789:abcdefg_hijklmnop/1",
        "json://[::1]:8000/",
        "mailto://localhost?from=a@mail.invalid",
    ]:
        assert service_of(Errand(url, None, False, None)) is not None
    assert service_of(Errand("json://pager.invalid/", None, True, None)) is not None


def test_the_daemon_never_imports_apprise():
    modules = "import sys, vitalgate_edge.daemon.service, vitalgate_edge.notify.notifier"
    subprocess.run([sys.executable, "-c", f"{modules}; exit('apprise' in sys.modules)"], check=True)
