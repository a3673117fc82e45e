"""Reviewing an alarm in Chromium, by keyboard, on a phone and in print."""

import re
import time

from playwright.sync_api import expect

from tests.edge.dashboards.support import WEB, fetch, page_url, send
from tests.edge.history.support import HISTORY, signal, stored_episodes
from tests.support.core import frames
from tests.support.models import RATE_HZ, WINDOW, toy_model

MARKUP = "<img src=x onerror=alert(1)>&#"
PHONE = {"width": 360, "height": 740}
IS_WITHIN_PAGE = (
    "e => e.getBoundingClientRect().right <= innerWidth && e.scrollHeight <= e.clientHeight + 1"
)
COUNT_NOTES = """
    window.notes = 0;
    OscillatorNode = class extends OscillatorNode { start(at) { notes++; super.start(at); } };
"""
expect.set_options(timeout=30_000)


def press(page, name, key="Enter"):
    """Reach a control with the Tab key alone."""
    control = page.get_by_role(name[0], name=name[1]).first
    expect(control).to_be_visible()
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard.press(key) if key else None
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {name}")


def test_an_alarm_waits_through_a_restart_and_is_reviewed(browser, broker, gateway_with):
    gateway = gateway_with(HISTORY + WEB, toy_model(window=WINDOW)).start()
    client = broker.client("vitalgate/g/episode/#", "vitalgate/g/review/#")
    values = signal((40, -2), (10, 2), (40, -2), (20, 2), (40, -2))
    send(client, "p1", *frames(values, RATE_HZ, int(time.time()) - 150))
    client.wait_for("#", 4)
    gateway.stop()
    gateway.start()
    with browser.new_page(viewport=PHONE) as page:
        complaints, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.on("request", lambda request: requests.append(request.url))
        page.add_init_script(COUNT_NOTES)
        page.goto(page_url(gateway))
        expect(page.locator("#waiting")).to_contain_text(re.compile("p1 ill · over.* 1 earlier"))
        press(page, ("button", "Sound off"))
        expect(page.locator("#sound")).to_have_text("Sound on")
        while page.evaluate("notes") < 5:
            page.wait_for_timeout(100)

        press(page, ("link", "p1"))
        expect(page.locator("#signal canvas")).to_have_count(2)
        expect(page.locator("#why-about")).to_contain_text(re.compile(r"model gives [\d.]+% ill"))
        expect(page.locator("#days tr").last).to_contain_text(
            re.compile(r"2 min \d+ s.*2\d\.\d%\s*2")
        )
        press(page, ("textbox", "Note"), None)
        page.keyboard.type(MARKUP)
        press(page, ("button", "False alarm"))
        expect(page.locator("#episode-list li").first).to_contain_text("False alarm: well")
        expect(page.locator(".note").first).to_have_text(MARKUP)
        press(page, ("combobox", "What it is"), None)
        page.keyboard.type("tremor\n")
        expect(page.locator("#episode-list .who")).to_have_text(["ill", "tremor", "ill"])
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        page.set_viewport_size({"width": 717, "height": 1046})  # A4, between its margins
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        printed = page.locator("#report :is(canvas, table, .wide, #episode-list)").all()
        assert len(printed) > 5 and all(part.evaluate(IS_WITHIN_PAGE) for part in printed)
        page.emulate_media(media="screen")

        press(page, ("link", "Ward"))
        press(page, ("button", "Acknowledge p1"))
        expect(page.locator("#alarms")).to_be_hidden()
        assert complaints == []
        assert all(url.startswith(page_url(gateway)) for url in requests)
    reviews = client.wait_for("vitalgate/g/review/s/p1", 3)
    assert [review["verdict"] for review in reviews] == ["false", "marked", "acknowledged"]
    assert reviews[0]["note"] == stored_episodes(gateway)[1]["note"] == MARKUP


def test_an_episode_is_fitted_to_its_signal_and_fills_in(browser, broker, gateway_with):
    gateway = gateway_with(HISTORY + WEB, toy_model(window=WINDOW)).start()
    client = broker.client("vitalgate/g/episode/#", "vitalgate/g/diagnosis/#")
    messages = frames(signal((40, 2)), RATE_HZ, int(time.time()) - 300)
    send(client, "p1", *messages[: len(messages) // 5])
    (start,) = client.wait_for("vitalgate/g/episode/#")
    with browser.new_page() as page:
        page.clock.install()
        query = f"stream=s&device=p1&episode={start['id']}&at={start['since']}"
        page.goto(f"{page_url(gateway)}wearer.html?{query}")
        expect(page.locator("#strip-about")).to_contain_text(re.compile(r"^\d s from"))
        send(client, "p1", *messages[len(messages) // 5 :])
        client.wait_for("vitalgate/g/diagnosis/#", 40)
        fetch(gateway, "/stay.json?stream=s&device=p1&catch_up=true")  # or it takes a minute
        page.clock.run_for(15_000)
        expect(page.locator("#strip-about")).to_contain_text(re.compile(r"^1\d s from"))
