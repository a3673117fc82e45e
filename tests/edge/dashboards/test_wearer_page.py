"""Reviewing an alarm in Chromium, by keyboard, on a phone and in print."""

import json
import re
import time
from urllib.parse import parse_qs

from playwright.sync_api import expect

from tests.edge.dashboards.support import WEB, fetch, page_url, send, watched_page
from tests.edge.history.support import HISTORY, signal, stored_episodes
from tests.support.broker import wait_until
from tests.support.core import frames
from tests.support.models import RATE_HZ, WINDOW, toy_model

MARKUP = "<img src=x onerror=alert(1)>&#"
PHONE = {"width": 360, "height": 740}
IS_WITHIN_PAGE = (
    "e => e.getBoundingClientRect().right <= innerWidth && e.scrollHeight <= e.clientHeight + 1"
)
expect.set_options(timeout=30_000)


def press(page, name, key="Enter"):
    """Reach a control with the Tab key alone."""
    control = page.get_by_role(name[0], name=name[1]).first
    expect(control).to_be_visible()
    for _ in range(150):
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
    with watched_page(browser, viewport=PHONE, timezone_id="Asia/Kolkata") as page:
        page.goto(page_url(gateway))
        expect(page.locator("#waiting")).to_contain_text(re.compile("p1 ill over.* 1 earlier"))
        press(page, ("link", "p1"))
        expect(page.locator("#signal canvas")).to_have_count(2)
        expect(page.locator("#why-about")).to_contain_text(re.compile(r"model gives [\d.]+% ill"))
        expect(page.locator("#findings tr").last).to_contain_text(re.compile(r"ill2.*2\d\.\d%"))
        press(page, ("textbox", "Add a note"), None)
        page.keyboard.type(MARKUP)
        page.fill("#verdict [name=reviewer]", "day shift")
        expect(page.locator("#reviewer")).to_have_value("day shift")
        press(page, ("button", "False alarm"))
        expect(page.locator("#episode-list li").first).to_contain_text("False alarm: well")
        expect(page.locator("#reviews .note")).to_have_text(MARKUP)
        seen = [float(parse_qs(page.url)[key][0]) for key in ("from", "to")]

        # The heading follows the signal to the earlier alarm, and a reload keeps it there.
        titles = page.locator("#episode-list time").all_text_contents()
        press(page, ("button", "Earlier signal"))
        expect(page.locator("#strip-title")).to_have_text(f"ill at {titles[1]}")
        page.reload()
        expect(page.locator("#strip-title")).to_have_text(f"ill at {titles[1]}")
        expect(page.locator("#strip-episode")).to_contain_text("Not reviewed")
        with page.expect_download() as saved:
            page.click("#save")
        assert '"offset_s":19800' in saved.value.path().read_text()
        page.click("#mark-all")
        page.fill("#mark [name=label]", "tremor")
        page.get_by_role("button", name="Mark", exact=True).dblclick(delay=150)
        expect(page.locator("#episode-list .who")).to_have_text(["ill", "ill", "tremor"])
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        page.set_viewport_size({"width": 717, "height": 1046})  # A4, between its margins
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        printed = page.locator("#report :is(canvas, table, .wide, #episode-list)").all()
        assert len(printed) > 5 and all(part.evaluate(IS_WITHIN_PAGE) for part in printed)
        expect(page.locator("#imprint")).to_be_visible()
        expect(page.locator("#imprint")).to_contain_text(
            re.compile(r"p1.*UTC\+05:30.*model: .*\w{8}")
        )
        page.emulate_media(media="screen")

        page.fill("#go input", "2020-01-01T00:00:01")
        page.locator("#go button").click()
        expect(page.locator("#strip-about")).to_contain_text(re.compile("2019.*Signal is stored →"))
        expect(page.locator("#signal canvas")).to_have_count(0)

        press(page, ("link", "Ward"))
        expect(page.get_by_role("button", name="Acknowledge p1").first).to_be_enabled()
        press(page, ("button", "Acknowledge p1"))
        expect(page.locator("#waiting-count")).to_have_text("All are acknowledged")
    reviews = client.wait_for("vitalgate/g/review/s/p1", 3)
    assert [review["verdict"] for review in reviews] == ["false", "marked", "acknowledged"]
    judged = stored_episodes(gateway)[1]
    assert reviews[0]["note"] == judged["note"] == MARKUP
    assert seen[0] <= judged["labelled_from_s"] < judged["labelled_to_s"] <= seen[1]


def test_an_episode_is_fitted_to_its_signal_and_fills_in(browser, broker, gateway_with):
    gateway = gateway_with(HISTORY + WEB, toy_model(window=WINDOW)).start()
    client = broker.client("vitalgate/g/episode/#", "vitalgate/g/diagnosis/#")
    messages = frames(signal((40, 2)), RATE_HZ, int(time.time()) - 300)
    send(client, "p1", *messages[: len(messages) // 5])
    (start,) = client.wait_for("vitalgate/g/episode/#")
    with watched_page(browser) as page:
        page.clock.install()
        query = f"stream=s&device=p1&episode={start['id']}&at={start['since']}"
        page.goto(f"{page_url(gateway)}wearer.html?{query}")
        expect(page.locator("#strip-about")).to_contain_text(re.compile(r"^\d s from"))
        send(client, "p1", *messages[len(messages) // 5 :])
        client.wait_for("vitalgate/g/diagnosis/#", 40)
        fetch(gateway, "/stay.json?stream=s&device=p1&catch_up=true")  # or it takes a minute
        page.clock.run_for(15_000)
        expect(page.locator("#strip-about")).to_contain_text(re.compile(r"^1\d s from"))

        # After a discharge the page leaves the record, which only the operator's page then finds.
        body = json.dumps({"type": "discharge", "id": "p1"})
        fetch(gateway, "/people", "POST", body, **{"Content-Type": "application/json"})
        page.get_by_role("link", name="past patients").click()
        wait_until(lambda: json.loads(fetch(gateway, "/past.json?search=P1").text))
        page.fill("[name=search]", "p1")
        page.keyboard.press("Enter")
        page.click("#stays a")
        expect(page.locator("#stay")).to_contain_text("A past patient")
        expect(page.locator("#episode-list")).to_contain_text("stopped before any end was seen")
