"""The live page in Chromium."""

import signal

from playwright.sync_api import expect

from tests.edge.dashboards.support import ILL, UNREADABLE, WEB, WELL, page_url, send
from tests.support.models import number_model, toy_model

MARKUP = "<img src=x onerror=alert(1)>&amp;\"'"
PHONE = {"width": 360, "height": 740}
IS_WHOLE = "name => name.scrollWidth <= name.clientWidth"
expect.set_options(timeout=30_000)


def test_markup_stays_text_and_fits_a_phone(browser, broker, gateway_with):
    model = toy_model(classes=(f"<b>{'ill' * 40}</b>", "all_well"))
    gateway, client = gateway_with(WEB, model, name="<i>" + "ward" * 15).start(), broker.client()
    send(client, MARKUP, b"junk", ILL, ILL)
    send(client, "W" * 128, b"junk", WELL)
    send(client, "loose", UNREADABLE)
    with browser.new_page(viewport=PHONE) as page:
        complaints, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(complaint))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_url(gateway))
        expect(page.locator(".device")).to_have_text([MARKUP, "loose", "W" * 128])
        expect(page.locator(".label")).to_contain_text(["<b>ill", "Poor signal", "all well"])
        expect(page.locator(".probability")).to_have_text(["95%", "", "95%"])
        expect(page.locator("#episodes .who")).to_have_text([MARKUP])
        expect(page.locator("#rejections .who")).to_have_text(["W" * 128, MARKUP])
        expect(page.locator(".hint").nth(1)).to_contain_text("too many values are missing")
        assert page.locator("aside").bounding_box()["y"] < PHONE["height"]
        assert page.evaluate(f"[...document.querySelectorAll('h3')].every({IS_WHOLE})")
        assert page.locator(".newest").first.get_attribute("d") == "M100,5h0"
        assert page.locator("main img, .wearer b, h1 i").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
        assert complaints == []
        assert all(url.startswith(page_url(gateway)) for url in requests)


def test_an_alarm_among_a_thousand_comes_first_and_a_lock_clears_all(
    browser, broker, gateway_with, tmp_path
):
    token = "a-token-for-the-browser"
    (tmp_path / "token").write_text(token)
    gateway = gateway_with(f'{WEB}token_file = "token"').start()
    client = broker.client()
    for number in range(999):
        send(client, f"p{number:03}", WELL)
    send(client, "p999", ILL, ILL)
    with browser.new_page(http_credentials={"username": "any", "password": token}) as page:
        page.goto(page_url(gateway))
        expect(page.locator("nav b")).to_have_text(["1", "0", "0", "999"])
        expect(page.locator("#shown")).to_have_text("48 of 1,000")
        expect(page.locator(".device").first).to_have_text("p999")
        page.click("#more")
        expect(page.locator(".wearer")).to_have_count(144)
        page.fill("#search", "p512")
        expect(page.locator(".device")).to_have_text(["p512"])
        page.click("nav [data-group=alarm]")
        expect(page.locator("#nobody")).to_have_text("No wearer matches.")
        page.fill("#search", "")
        expect(page.locator(".device")).to_have_text(["p999"])
        (tmp_path / "token").write_text(token[::-1])
        gateway.reload()
        expect(page.locator("#link")).to_have_text("Locked")
        assert "p999" not in page.content()


def test_a_number_is_shown_with_its_interval_and_its_limit(browser, broker, gateway_with):
    gateway, client = gateway_with(WEB, number_model(alarm_above=150)).start(), broker.client()
    send(client, "calm", {"a": 61.4})
    send(client, "fast", {"a": 160}, {"a": 170})
    with browser.new_page() as page:
        page.goto(page_url(gateway))
        expect(page.locator(".label")).to_have_text(["pulse above 150 bpm", "61 bpm"])
        expect(page.locator(".probability")).to_have_text(["", "56 to 66"])
        expect(page.locator(".since").first).to_contain_text("now 170 bpm (165 to 175)")
        assert page.locator(".newest").last.get_attribute("d") == "M100,50h0"


def test_a_model_with_no_skill_says_so(browser, broker, gateway_with):
    gateway = gateway_with(WEB, number_model(has_skill=False)).start()
    send(broker.client(), "p1", {"a": 61.4})
    with browser.new_page() as page:
        page.goto(page_url(gateway))
        expect(page.locator(".hint")).to_contain_text("no skill")


def test_it_says_when_nothing_is_current_and_recovers(browser, broker, gateway_with):
    gateway = gateway_with(WEB).start()
    with browser.new_page() as page:
        page.goto(page_url(gateway))
        link, banner = page.locator("#link"), page.get_by_role("alert")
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
