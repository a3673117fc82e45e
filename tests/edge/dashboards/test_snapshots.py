"""What the page and the metrics say, with a fake clock."""

import json
from base64 import b64decode

from prometheus_client.parser import text_string_to_metric_families

from tests.edge.dashboards.support import ILL, UNREADABLE, WELL
from tests.support.core import T0, Core, frames, noise
from tests.support.models import RATE_HZ, toy_model
from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards import views
from vitalgate_edge.dashboards.snapshots import EVENTS_KEPT, TRACE_POINTS, Snapshots
from vitalgate_edge.messages import EpisodeEvent, Health
from vitalgate_edge.model.card import Window

HEALTH = dict.fromkeys(Health.__struct_fields__, 0) | {"connected": True, "problems": []}


class Ward(Core):
    def __init__(self, stream="", window=None):
        super().__init__(toy_model(window=window), f'topic = "in/{{device}}"\n{stream}')
        self.snapshots = Snapshots()

    def snapshot(self, **health):
        self.snapshots.episodes += [event for event in self.events if type(event) is EpisodeEvent]
        self.events = []
        health = Health(**HEALTH | {"models": {}} | health)
        return self.snapshots.take(self.gateway.streams, health, self.now)

    def shown(self, search="", only="", limit=48):
        return json.loads(views.board_json(self.snapshot(), self.now, search, only, limit))

    def column(self, key, **asked):
        return [wearer[key] for wearer in self.shown(**asked)["wearers"]]


def mixed_ward():
    ward = Ward().send(WELL, "in/silent").wait(301).send(WELL, "in/Calm")
    return ward.send(UNREADABLE, "in/loose").send_all([ILL, ILL], 1, "in/unwell")


def test_the_most_urgent_come_first_and_all_are_counted():
    ward = mixed_ward()
    assert ward.column("device") == ["unwell", "loose", "silent", "Calm"]
    assert ward.column("device", limit=1) == ["unwell"]
    assert ward.column("device", search="cALM") == ["Calm"]
    assert ward.column("device", only="no_answer") == ["loose"]
    assert ward.shown(limit=1, only="silent")["counts"] == dict.fromkeys(views.GROUPS, 1)


def test_the_trace_follows_the_alarming_class_and_marks_episodes_and_gaps():
    ward = Ward()
    for record in (WELL, ILL, ILL, UNREADABLE):
        ward.wait(1).send(record).snapshot()
    assert list(b64decode(*ward.column("trace"))) == [5, 95, 128 + 95, 128 + 127]


def test_other_classes_start_a_new_trace():
    ward = Ward().send(ILL)
    ward.snapshot()
    ward.swap(toy_model(classes=("af", "sinus")), forced=True)
    assert list(b64decode(*ward.column("trace"))) == [127]


def test_memory_is_bounded():
    ward = Ward("forget_after_s = 400")
    for record in [ILL, ILL, WELL, WELL, WELL] * 40:
        snapshot = ward.wait(1).send(record).snapshot()
    assert (len(snapshot.wearers[0].trace), len(snapshot.episodes)) == (TRACE_POINTS, EVENTS_KEPT)
    assert ward.wait(301).wait(301).snapshot().wearers == ()


def test_an_old_diagnosis_is_not_current():
    ward = Ward().send(WELL | {"time": T0 - 3600}, "in/backlog")
    ward.send(WELL | {"time": T0 + 3600}, "in/fast-clock")
    assert ward.column("status") == ["outdated", "ok"]
    ward.now = Now(ward.now.steady_s + 400, T0 + 400)  # with no tick, as when input is held up
    assert ward.column("status") == ["outdated", "outdated"]


def test_a_diagnosis_stays_current_until_the_next_window_is_due():
    minutes = Window(samples=120 * RATE_HZ, hop=120 * RATE_HZ, rate_hz=RATE_HZ)
    ward = Ward("silence_s = 5", minutes).send_all(frames(noise(230 * RATE_HZ), RATE_HZ), 1)
    assert (ward.statuses, ward.column("status")) == (["ok"], ["ok"])


def test_a_repeated_record_does_not_replace_a_newer_one():
    first = ILL | {"time": T0 - 2}
    assert Ward().send_all([first, WELL | {"time": T0 - 1}, first]).column("label") == ["well"]


def test_a_snapshot_that_has_stopped_coming_is_trouble():
    ward = Ward()
    snapshot = ward.snapshot()
    assert views.trouble(snapshot, ward.now) is None
    assert views.trouble(snapshot, ward.wait(6).now) == "stalled"
    assert views.trouble(ward.snapshot(connected=False), ward.now) == "disconnected"


def test_prometheus_reads_the_metrics_and_they_name_no_wearer():
    ward, odd = mixed_ward(), 'a"b\\n'
    snapshot = ward.snapshot(received=12_345_678_901, models={odd: "3fa85f64"})
    text = views.metrics_text(snapshot, ward.now).decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["vitalgate_received_total",] == 12_345_678_901
    assert samples["vitalgate_healthy",] == samples["vitalgate_open_episodes", "s"] == 1
    assert samples["vitalgate_wearers", "s", "ok"] == 2
    assert samples["vitalgate_model_info", odd, "3fa85f64"] == 1
    assert not any(wearer.latest.device in text for wearer in snapshot.wearers)
