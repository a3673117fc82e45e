"""Reviews and summaries say what they mean."""

import pytest

from tests.edge.dashboards.support import ILL, WELL
from tests.edge.history.support import ONE_EPISODE, signal
from tests.support.core import T0
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import report
from vitalgate_edge.history.reviews import AlarmVerdict, Mark


def published(ward, key="verdict"):
    ward.history.on_tick()
    return [review[key] for review in ward.reviews]


def newest(ward):
    return ward.report()["episodes"][0]


def waiting(ward):
    return [alarm.count for alarm in ward.alarms.waiting()]


def test_reviews_are_stored_and_published_once(ward_with, monkeypatch):
    monkeypatch.setattr("vitalgate_edge.history.recorder._OUTBOX_WITHIN_S", 0)
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    _, first = ward.report()["episodes"]
    ward.history.review([AlarmVerdict(1, first["id"], "false", "well", "=loose strap")])
    ward.history.review([Mark(1, T0 + 55, T0 + 58, "ill")] * 2)
    assert waiting(ward) == [1]  # a verdict acknowledges its own alarm
    for wrong in (Mark(1, T0, T0 + 5, "ill"), AlarmVerdict(1, "none", "true")):
        with pytest.raises(UserError, match="stored"):
            ward.history.review([AlarmVerdict(1, first["id"], "true"), wrong])
    found = [(e["verdict"], e["truth"], e["note"]) for e in ward.saved().report()["episodes"]]
    assert found == [(None, None, None), ("false", "well", "=loose strap"), ("marked", "ill", "")]
    assert published(ward) == published(ward.saved()) == ["false", "marked"]
    assert {review["topic"] for review in ward.reviews} == {"vitalgate/g/review/s/p1"}


def test_an_acknowledgement_says_who_gave_it_spares_a_newer_alarm_and_can_be_undone(ward_with):
    ward = ward_with(toy_model()).send_all([ILL, ILL, WELL, WELL, WELL] * 2, 1).saved()
    shown = newest(ward)["id"]
    ward.send_all([ILL, ILL], 1).acknowledge(shown, by="night nurse")
    by = [episode["acknowledged_by"] for episode in ward.report()["episodes"]]
    assert (by, waiting(ward)) == ([None, "night nurse", "night nurse"], [1])
    assert waiting(ward.acknowledge(shown, undo=True)) == [3]
    said = [[review["verdict"] for review in e["reviews"]] for e in ward.report()["episodes"]]
    assert said == [[], *[["acknowledged", "unacknowledged"]] * 2]


def test_a_second_reviewer_keeps_the_first_ones_note(ward_with):
    ward = ward_with(toy_model()).send_all([ILL, ILL], 1).saved()
    for by, note in [("A", "pale"), ("B", ""), ("B", "awake"), ("C", "pale\nawake\nwalking")]:
        ward.history.review([AlarmVerdict(1, newest(ward)["id"], "true", note=note, by=by)])
    episode = newest(ward)
    assert (episode["note"], episode["acknowledged_by"]) == ("pale\nawake\nwalking", "A")
    said = [(review["by"], review["note"]) for review in episode["reviews"]]
    assert said == [("A", "pale"), ("B", ""), ("B", "awake"), ("C", "walking")]


def test_a_verdict_labels_only_what_the_reviewer_saw_of_the_alarm(ward_with):
    ward = ward_with(stream="record = true").play(signal((30, -2), (60, 2))).saved()
    episode = newest(ward)

    def labelled(seen):
        ward.history.review([AlarmVerdict(1, episode["id"], "false", "well", seen=seen)])
        return [newest(ward)[key] - T0 for key in ("labelled_from_s", "labelled_to_s")]

    assert labelled((T0, T0 + 3600)) == pytest.approx([30, 90], abs=1)
    ward.play(signal((120, 2), (20, -2))).saved()
    assert newest(ward)["labelled_to_s"] == pytest.approx(T0 + 90, abs=1)
    assert labelled((T0 + 100, T0 + 110)) == [100, 110]
    assert labelled((T0 + 200, T0 + 230)) == pytest.approx([200, 210], abs=1)
    assert labelled(None) == pytest.approx([30, 42], abs=1)


def test_a_label_is_matched_as_the_page_spells_it(ward_with):
    model = toy_model(window=WINDOW, classes=("atrial_fibrillation", "sinus_rhythm"))
    ward = ward_with(model).play(signal(*ONE_EPISODE)).saved()
    typed = ["Atrial fibrillation", "loose_Lead", "loose  lead"]
    marks = [Mark(1, T0 + 55 + at, T0 + 56 + at, label) for at, label in enumerate(typed)]
    ward.history.review([AlarmVerdict(1, newest(ward)["id"], "false", "sinus rhythm"), *marks])
    assert published(ward, "label") == ["sinus_rhythm", "atrial_fibrillation", *["loose_Lead"] * 2]


def test_no_figure_is_above_the_time_worn_and_an_open_episode_has_a_length(ward_with):
    ward = ward_with().play(signal((20, -2), (40, 2))).wait(3600).play(signal((30, 2))).saved()
    total = ward.report()["total"]
    assert total["worn_s"] == [pytest.approx(90, abs=2)]
    assert total["in_episode_s"] == total["longest_s"] == [pytest.approx(70, abs=3)]
    ill = [episode for episode in ward.report()["episodes"] if episode["name"] == "ill"]
    assert [(e["event"], e["duration_s"]) for e in ill] == [("start", pytest.approx(3670, abs=3))]


def test_totals_are_of_the_span_shown(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE * 3)).saved()
    midnights_s = [T0 - 86_400, T0 + 300, T0 + 86_400]
    found = ward.read(report.report, T0 + 210, T0 + 400, midnights_s)
    assert (found["episode_count"], found["days"]["episodes"]) == (2, [1, 1])
    assert found["days"]["worn_s"] == [90, 100]
    assert found["total"]["in_episode_s"] == [pytest.approx(30, abs=4)]
    assert found["total"]["by_name"]["ill"]["episodes"] == [2]
