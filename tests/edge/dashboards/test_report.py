"""The Holter report, and that what is drawn is what was recorded."""

import json
import re
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.edge.dashboards.support import watched_page
from tests.edge.history.support import HISTORY, Ward, signal
from tests.support.core import T0, frames
from vitalgate_edge.builtin import model_path
from vitalgate_edge.cli.main import main as vitalgate
from vitalgate_edge.dashboards import holter
from vitalgate_edge.dashboards.drawing import drawn
from vitalgate_edge.history.changes import Layout
from vitalgate_edge.history.queries import StoredSignal
from vitalgate_edge.model.card import Input
from vitalgate_training.demo.ecg import RATE_HZ, Heart

NAME = "</script><b>$data"
HEART = Heart("simulated", 70, ventricular_share=0.1)


def with_an_arrest():
    """Three simulated minutes, with no beat from 100 s to 108 s."""
    times_s, ecg = HEART.simulate(180)
    is_still = (times_s > 100) & (times_s < 108)
    return times_s, np.where(
        is_still, np.random.default_rng(0).normal(0, 0.01, len(ecg)), ecg
    ).round(3)


def data_of(report):
    return json.loads(re.search(r'id="data">(.*?)</script>', report.read_text())[1])


@given(st.integers(0, 2**32 - 1), st.integers(8001, 30_000))
def test_a_thinned_line_has_only_samples_in_their_order_with_its_extremes_and_gaps(seed, size):
    random = np.random.default_rng(seed)
    times_s, values = np.arange(size) / 100, random.normal(size=size)
    times_s[(gap := random.integers(1, size)) :] += 5
    (line,) = drawn(StoredSignal(Layout((Input("x"),)), times_s, values[:, None]))["channels"]
    shown_s, shown = np.array(line["times_s"]), np.array(line["values"])
    assert len(shown) <= 8001 and (np.diff(shown_s) > 0).all()
    assert shown_s[is_gap := np.isnan(shown)] == pytest.approx([times_s[gap - 1]], abs=0.001)
    assert (shown[~is_gap] == values[times_s.searchsorted(shown_s[~is_gap] - 0.001)]).all()
    assert (np.nanmin(shown), np.nanmax(shown)) == (values.min(), values.max())


def test_an_open_episode_is_as_long_as_it_was_watched(tmp_path):
    ward = Ward(tmp_path).play(signal((60, 2))).wait(3600).play(signal((60, 2))).saved()
    found = ward.read(holter.summary, T0, T0 + 7200, [T0, T0 + 86_400])
    ward.history.close()
    (episode,) = (one for one in found["episodes"] if not one["equipment"])
    assert episode["duration_s"] > 3600
    assert 100 < episode["watched_s"] <= found["total"]["worn_s"][0] <= 122
    assert found["total"]["by_name"][episode["name"]]["unwatched_s"][0] > 3500


def test_an_arrest_that_does_not_end_is_not_reported_as_brief(browser, tmp_path):
    (times_s, ecg), source, report = HEART.simulate(180), tmp_path / "a.csv", tmp_path / "a.html"
    ecg = np.where(times_s > 60, np.random.default_rng(0).normal(0, 0.005, len(ecg)), ecg)
    np.savetxt(source, np.c_[times_s, ecg], "%.5f", ",", header="time,ecg [mV]", comments="")
    assert vitalgate(["report", str(source), "-o", str(report)]) == 0
    with watched_page(browser) as page:
        page.goto(report.as_uri())
        assert "1 min" in page.locator("#findings tr", has_text="asystole").inner_text()


def test_each_strip_shows_signal_though_the_wear_began_just_before_a_minute(tmp_path):
    times_s, ecg = HEART.simulate(90)
    source, report, start_s = tmp_path / "a.csv", tmp_path / "a.html", 60 * (T0 // 60) + 55
    np.savetxt(source, np.c_[start_s + times_s, ecg], "%.5f", ",", header="time,ecg", comments="")
    assert vitalgate(["report", str(source), "-o", str(report)]) == 0
    strips = data_of(report)["strips"]
    assert strips and all(one["signals"] and one["from_s"] >= start_s - 0.1 for one in strips)


def test_a_span_grows_to_the_whole_minutes_that_its_findings_are_of(tmp_path):
    ward = Ward(tmp_path).play(signal((180, 2))).saved()
    minute_s = 60 * (T0 // 60 + 1)
    found = ward.read(holter.summary, minute_s + 30, minute_s + 55, [])
    ward.history.close()
    assert (found["from_s"], found["to_s"]) == (minute_s, minute_s + 60)
    assert found["total"]["worn_s"] == [60]


def test_the_report_of_a_file_finds_what_was_simulated_and_draws_its_samples(browser, tmp_path):
    (times_s, ecg), source, report = with_an_arrest(), tmp_path / "a.csv", tmp_path / "a.html"
    np.savetxt(source, np.c_[times_s, ecg], "%.5f", ",", header="time,ecg [mV]", comments="")
    assert vitalgate(["report", str(source), "-o", str(report), "--person", NAME]) == 0
    data = data_of(report)
    start_s, found = data["zone"]["start_s"], {f["measure"]: f for f in data["report"]["findings"]}
    wide_beats = np.sum((ecg[1:] < -0.9) & (ecg[:-1] >= -0.9))
    assert found["ventricular_beats"]["count"] == pytest.approx(wide_beats, abs=3)
    assert found["pause_s"]["count"] == 1
    assert 8 <= found["pause_s"]["high"] <= 10 and found["pause_s"]["high_s"] == start_s + 60

    with watched_page(browser, timezone_id="America/New_York") as page:
        page.goto(report.as_uri())
        assert page.inner_text("h1") == f"Holter report: {NAME}"
        strip = page.locator(".strip").first
        assert re.search(r"(?is)^asystole.*Day 1, 00:01:3.*25 mm/s · 10 mm/mV", strip.inner_text())
        line = strip.locator("svg").first
        points = re.findall(r"[ML](\S+) ([^ML]+)", line.locator(".wave").get_attribute("d"))
        x_mm, y_mm = np.array(points, float).T
        first_s = float(line.get_attribute("data-start")) - start_s
        samples = np.round((first_s + (x_mm - 10) / 25) * RATE_HZ).astype(int)
        assert len(samples) >= 7 * RATE_HZ and (np.diff(samples) == 1).all()
        assert np.ptp(y_mm + 10 * ecg[samples]) < 0.03
        assert line.bounding_box()["width"] == pytest.approx(185 / 25.4 * 96, abs=1)
        assert {"N", "V"} <= {*page.locator(".beat").all_text_contents()}


def test_the_report_of_a_history_is_of_one_wearer_and_span(broker, gateway_with, tmp_path, capsys):
    model = Path(str(model_path("builtin:ecg"))).read_bytes()
    gateway, report = gateway_with(HISTORY, model).start(), tmp_path / "a.html"
    client, start_s = broker.client("vitalgate/g/diagnosis/#"), int(time.time()) - 200
    for device in ("p1", "p2"):
        for frame in frames(with_an_arrest()[1][:, None], 130, start_s, RATE_HZ, ["ecg"]):
            client.publish(f"in/s/{device}", frame)
    client.wait_for("#", 2 * 82)
    gateway.stop()

    def run(*options):
        return vitalgate(["report", str(gateway.config), "-o", str(report), *options])

    assert run() == 2 and "p1 in `s`, p2 in `s`" in capsys.readouterr().err
    assert run("--device", "p1", "--to", "2020-01-01") == 2
    assert run("--device", "p1") == 0 and '"p2"' not in report.read_text()
    onset = data_of(report)["strips"][0]
    assert onset["episode"]["name"] == "asystole" and onset["from_s"] < start_s + 100
    assert len(onset["signals"][0]["channels"][0]["values"]) >= 14 * RATE_HZ
    until = time.strftime("%FT%TZ", time.gmtime(start_s + 39))  # it grows to a whole minute
    assert run("--device", "p1", "--to", until) == 0
    assert data_of(report)["report"]["episodes"] == []
