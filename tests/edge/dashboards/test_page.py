"""The ward's page in Chromium."""

import signal
import time

from playwright.sync_api import expect

from tests.edge.dashboards.support import (
    ILL,
    UNREADABLE,
    WEB,
    WELL,
    board,
    page_url,
    send,
    watched_page,
)
from tests.support.broker import wait_until
from tests.support.models import number_model, toy_model

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'"
PHONE = {"width": 360, "height": 740}
IS_WHOLE = "name => name.scrollWidth <= name.clientWidth"
CUFF = """
    [streams.cuff]
    topic = "in/cuff/{device}"
    channels = { systolic_mmhg = "s", temperature_c = "t" }
"""
NOTE_PITCHES = """
    window.pitches = [];
    OscillatorNode = class extends OscillatorNode {
      start(at) { pitches.push(this.frequency.value); super.start(at); }
    };
"""
expect.set_options(timeout=30_000)


def test_markup_stays_text_and_fits_a_phone(browser, broker, gateway_with):
    model = toy_model(classes=(ill := f"<b>{'ill' * 40}</b>", f"not_{ill}"))
    gateway, client = gateway_with(WEB, model, name="<i>" + "ward" * 15).start(), broker.client()
    send(client, MARKUP, b"junk", ILL, ILL)
    send(client, "W" * 128, b"junk", WELL)
    send(client, "loose", UNREADABLE)
    with watched_page(browser, viewport=PHONE) as page:
        page.goto(page_url(gateway))
        expect(page.locator(".person")).to_have_text([MARKUP, "loose", "W" * 128])
        said = ["<b>ill", "Poor signal: too many values", "not seen; this rules out nothing else"]
        expect(page.locator(".devices")).to_contain_text(said)
        expect(page.locator("#waiting .who, #episodes .who")).to_have_text([MARKUP] * 2)
        assert page.evaluate(f"[...document.querySelectorAll('h3')].every({IS_WHOLE})")
        assert page.locator("#alarms img, main img, .card b b, h1 i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        page.get_by_role("link", name="Gateway").click()
        expect(page.locator("#rejections .who")).to_contain_text(["W" * 128, MARKUP])


def test_a_nurse_admits_hears_acknowledges_and_discharges_with_no_history(
    browser, broker, gateway_with
):
    gateway, client = gateway_with(WEB + CUFF).start(), broker.client("vitalgate/g/review/#")
    send(client, "patch", WELL)
    client.publish("in/cuff/cuff", {"s": 120, "t": 37})
    with watched_page(browser, viewport=PHONE) as page:
        page.add_init_script(NOTE_PITCHES)
        page.goto(page_url(gateway))
        expect(page.locator(".person")).to_have_text(["cuff", "patch"])
        expect(page.locator("#sound")).to_have_attribute("data-state", "blocked")
        page.get_by_role("button", name="Admit patch").click()
        page.fill("[name=person]", "bed-4")
        page.fill("[name=name]", MARKUP)
        page.check("[name=device][value=cuff]")
        page.click("dialog summary")
        page.fill("[data-rule=low_pressure]", "100")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".person")).to_have_text([MARKUP])

        send(client, "patch", ILL, ILL)
        page.wait_for_function("() => pitches.length == 3")
        page.get_by_role("button", name="Silence 2 min").click()
        client.publish("in/cuff/cuff", {"s": 95, "t": 37})
        page.wait_for_function("() => pitches.length == 13 && pitches[12] != pitches[0]")
        expect(page.locator(".open li")).to_contain_text(["highlow pressure", "mediumill"])
        expect(page.locator(".vitals b")).to_have_text(["95", "37.0"])

        page.fill("#reviewer", "night\tshift")  # as pasted from a table
        page.locator(".acknowledge").first.dblclick(delay=150)
        expect(page.locator("#waiting li").first).to_contain_text("acknowledged by night shift")
        assert [alarm["name"] for alarm in board(gateway)["waiting"]] == ["ill"]
        page.get_by_role("button", name="Undo").click()
        reviews = client.wait_for("#", 2)
        assert [(r["verdict"], r["by"]) for r in reviews] == [
            (verdict, "night shift") for verdict in ("acknowledged", "unacknowledged")
        ]

        # Another's alarm takes the second row, and moves the third, just as a finger comes down.
        expect(page.locator(".acknowledge").last).to_be_enabled()
        page.evaluate("""() => new MutationObserver((_, observer) => {
            const buttons = document.querySelectorAll('.acknowledge');
            if (buttons.length == 3) observer.disconnect(), buttons[1].click(), buttons[2].click();
        }).observe(document.querySelector('#waiting'), {childList: true})""")
        client.publish("in/cuff/other", {"s": 60, "t": 37})
        page.click(".person[href*=cuff] >> nth=1")
        expect(page.locator("#waiting-count")).to_contain_text("3 alarms")
        page.go_back()

        page.get_by_role("button", name="Edit bed-4").click()
        page.get_by_role("button", name="Discharge").dblclick()
        page.get_by_role("button", name="Acknowledge other").click()  # with the question open
        page.get_by_role("button", name="Yes").click()
        expect(page.locator(".person, #waiting .who")).to_have_text(["other"] * 2)


def test_an_alarm_among_a_thousand_comes_first_and_a_new_token_clears_all(
    browser, broker, gateway_with, tmp_path
):
    token = "a-token-for-the-browser"
    (tmp_path / "token").write_text(token)
    gateway = gateway_with(f'{WEB}token_file = "token"').start()
    client = broker.client()
    for number in range(999):
        send(client, f"p{number:03}", WELL)
    send(client, "p999", ILL, ILL)

    def sign_in(typed):
        page.fill("[name=token]", typed)
        page.keyboard.press("Enter")

    with watched_page(browser) as page:
        page.goto(page_url(gateway))
        sign_in(token[1:])
        expect(page.get_by_role("alert")).to_contain_text("not this gateway's token")
        sign_in(token)
        expect(page.locator("nav b")).to_have_text(["1", "0", "0", "999"])
        expect(page.locator("#shown")).to_have_text("48 of 1,000")
        expect(page.locator(".person").first).to_have_text("p999")
        page.click("#more")
        expect(page.locator(".card")).to_have_count(144)
        page.fill("#search", "p512")
        expect(page.locator(".person")).to_have_text(["p512"])
        page.click("nav [data-group=alarm]")
        page.reload()
        expect(page.locator("#nobody")).to_have_text("Nobody matches.")
        page.fill("#search", "")
        expect(page.locator(".person")).to_have_text(["p999"])
        (tmp_path / "token").write_text(token[::-1])
        gateway.reload()
        expect(page.get_by_role("alert")).to_contain_text("signed out, and shows no alarms")
        assert "p999" not in page.content()
        sign_in(token[::-1])
        expect(page.locator(".person")).to_have_text(["p999"])


def test_a_strap_shows_only_its_own_measures_and_is_lost_only_once(browser, broker, gateway_with):
    streams = "".join(
        f'[streams.{name}]\npreset = "bluetooth"\nsilence_s = 1\n' for name in ("one", "two")
    )
    gateway = gateway_with(f"{WEB}{streams}[alarms.no_signal]\nfor_s = 1").start()
    client = broker.client()
    for rate_bpm in range(70, 76):
        client.publish("bluetooth/strap", {"time": time.time(), "heart_rate_bpm": rate_bpm})
        time.sleep(0.6)
    wait_until(lambda: len(board(gateway)["waiting"]) == 2)
    with watched_page(browser) as page:
        page.goto(page_url(gateway))
        expect(page.locator(".vitals dt")).to_have_text(["Heart rate"])
        expect(page.locator("#waiting li, .card .open li")).to_contain_text(["no signal"] * 2)
        assert page.locator("#waiting li, .card .open li").count() == 2
        page.click(".acknowledge[aria-disabled=false]")
        wait_until(lambda: board(gateway)["waiting"] == [])


def test_a_number_is_shown_with_its_interval_and_its_limit(browser, broker, gateway_with):
    gateway, client = gateway_with(WEB, number_model(alarm_above=150)).start(), broker.client()
    send(client, "calm", {"a": 61.4})
    send(client, "fast", {"a": 160}, {"a": 170})
    with watched_page(browser) as page:
        page.goto(page_url(gateway))
        expect(page.locator(".open b")).to_have_text(["pulse above 150 bpm"])
        expect(page.locator(".vitals")).to_have_text(
            ["pulse170bpm165 to 175", "pulse61bpm56 to 66"]
        )


def test_it_says_when_nothing_is_current_and_recovers(browser, broker, gateway_with):
    gateway = gateway_with(WEB, number_model(has_skill=False)).start()
    send(broker.client(), "p1", {"a": 61.4})
    with watched_page(browser) as page:
        page.goto(page_url(gateway))
        link, banner = page.locator("#link"), page.get_by_role("alert")
        expect(page.locator(".hint")).to_contain_text("no skill")
        expect(link).to_have_text("Live")
        gateway.process.send_signal(signal.SIGSTOP)  # requests now hang, as on a dead network
        expect(banner).to_contain_text("lost the gateway. Nothing below is current.")
        expect(page).to_have_title("Offline · vitalgate")
        gateway.process.send_signal(signal.SIGCONT)
        expect(banner).to_be_hidden()
        broker.process.send_signal(signal.SIGSTOP)
        expect(banner).to_contain_text("broker has stopped answering")
        broker.process.send_signal(signal.SIGCONT)
        broker.stop()
        expect(banner).to_contain_text("no connection to its broker")
        gateway.kill()
        expect(link).to_have_text("Offline")
