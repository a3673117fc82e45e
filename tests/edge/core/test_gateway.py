"""Records, episodes, silence, limits and swaps, on the core alone."""

import pytest

from tests.support.core import T0, Core, frames, loaded, noise
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.core.events import Samples
from vitalgate_edge.core.feeds import RateLimit
from vitalgate_edge.daemon.rejections import PERIOD_S, Rejections
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Decision, EpisodeRule, Input, Window

RECORDS, WINDOWS = toy_model(), toy_model(window=WINDOW)


def records(*levels):
    return [{"time": T0 + i, "a": level, "b": level} for i, level in enumerate(levels)]


def test_a_diagnosis_is_flat_and_complete():
    (diagnosis,) = (
        Core(RECORDS).send({"time": "2026-01-01T01:00:00+01:00", "a": 1, "b": 3, "c": {}}).said()
    )
    assert len(diagnosis.pop("id")) == 16
    assert diagnosis == {
        "gateway": "g",
        "stream": "s",
        "device": "p1",
        "person": "p1",
        "alarms": "",
        "time": T0,
        "status": "ok",
        "label": "ill",
        "label_index": 0,
        "probability": 0.880797,
        "p_ill": 0.880797,
        "p_well": 0.119203,
        "alarm": 0,
        "model": loaded(RECORDS).digest,
        "reason": None,
        "heart_rate_bpm": None,
        "rmssd_ms": None,
        "plausible": None,
        "late": 0,
        "seq": 1,
    }


def test_the_same_input_has_the_same_id_and_counts_once_towards_an_alarm():
    one = records(2)[0]
    core = Core(RECORDS).send(one).send(one).send(one, dup=True)  # the last is the broker's doing
    assert [d["alarm"] for d in core.said()] == [0, 0]
    core.send(one | {"a": 1}).send(one | {"time": T0 + 1}).send(one, "in/p2")
    ids = [d["id"] for d in core.said()]
    assert ids[0] == ids[1]
    assert len(set(ids)) == 4


def test_equal_records_without_a_time_are_no_repeats_unless_the_broker_says_so():
    core = Core(RECORDS).send({"a": 1, "b": 1}, mid=7).send({"a": 1, "b": 1}, mid=8, dup=True)
    core.send({"a": 1, "b": 1}, mid=7, dup=True)
    assert len({d["id"] for d in core.said()}) == len(core.said()) == 2


def test_categories_ignore_case_and_an_unseen_one_is_unfamiliar():
    core = Core(toy_model([Input("sex", categories=("female", "male")), "b"]))
    core.send_all({"sex": sex, "b": 0} for sex in ("male", " MALE", "other", None))
    assert core.statuses == ["ok", "ok", "unfamiliar", "ok"]
    assert core.said()[0]["p_ill"] == core.said()[1]["p_ill"] > core.said()[3]["p_ill"]


def test_an_input_called_time_is_not_the_clock():
    model = toy_model(["time", "b"])
    assert Core(model).send({"time": 4, "b": 0}).said()[0]["p_ill"] == 0.880797
    clocked = Core(model, 'topic = "in/{device}"\ntime = "at"')
    assert clocked.send({"at": T0 + 9, "time": 4, "b": 0}).said()[0]["time"] == T0 + 9


def test_names_that_json_must_escape_work():
    model = toy_model(['size "cm"', "a.b[]"], classes=('"ill"', "well\\"))
    (diagnosis,) = Core(model).send({'size "cm"': 1, "a.b[]": 3}).said()
    assert diagnosis['p_"ill"'] == 0.880797


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b'{"a": 71.5}', "`b`"),
        (b'{"a": "71.5 bpm", "b": 1}', "`a` is not a number"),
        (b'{"a": NaM, "b": 71.5}', "not valid JSON"),
        (b'{"a": 71.5e300, "b": 1}', "too large"),
        (b'{"a": [71.5, 2], "b": [1]}', "`b` has 1"),
        (b'{"a": [71.5, 2], "b": [1, 2], "time": [1767225600]}', "1 times for 2"),
        (b'{"a": 71.5, "b": 1, "time": 1767225600000}', "`time` cannot be right"),
        (b'{"a": 71.5, "b": 1, "time": 482}', "`time` cannot be right"),
        (b'{"a": 71.5, "b": 1, "time": "2026-01-01T00:00:00"}', "no time zone"),
        (b'{"a": 71.5, "b": 1, "c": ' + b"[" * 100_000, "nested"),
        (b'{"a": 71.5, "b": 1, "c": "' + b"x" * 2**20 + b'"}', "larger than"),
        (b"[71.5]", "object"),
        (b"", "empty or cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_junk_is_refused_by_cause_without_quoting_it(body, cause):
    core = Core(RECORDS).send(body).send(records(1)[0])
    assert core.statuses == ["ok"]
    (reason,) = core.reasons
    assert cause in reason
    assert "71.5" not in reason


def test_an_episode_is_debounced_and_no_answer_never_ends_it():
    core = Core(RECORDS).send_all(records(1, -1, 1, 1, -1, -1, 1, None, None, None))
    core.wait(400).send_all(r | {"time": r["time"] + 500} for r in records(-1, -1, -1))
    assert [d["alarm"] for d in core.said()] == [0, 0, 0] + [1] * 10 + [0]
    events = core.episodes("event", "time", "since")
    assert events == [("start", T0 + 3, T0 + 2), ("end", T0 + 502, T0 + 2)]


def test_a_faint_answer_keeps_an_episode_open_but_starts_none_unless_the_stream_says_so():
    model, sent = toy_model(episode=EpisodeRule(1, 1, None, 0.9)), records(1, 3, 1, -1, 1)
    assert [d["alarm"] for d in Core(model).send_all(sent).said()] == [0, 1, 1, 0, 0]
    own = Core(model, 'topic = "in/{device}"\nepisode = { start_after = 1, end_after = 1 }')
    assert [d["alarm"] for d in own.send_all(sent).said()] == [1, 1, 1, 0, 1]


def test_an_uncertain_diagnosis_names_the_classes_that_remain():
    core = Core(toy_model(decision=Decision((1, 1), (0.3, 0.3)))).send_all(records(0.5, 3, None))
    assert [d["plausible"] for d in core.said()] == ["ill|well", None, None]


def test_a_stream_can_name_its_own_alarming_classes():
    core = Core(RECORDS, 'topic = "in/{device}"\nalarm = ["well"]').send_all(records(1, 1, -1, -1))
    assert [d["alarm"] for d in core.said()] == [0, 0, 0, 1]


def test_silence_gives_one_no_data_and_at_last_the_device_is_forgotten():
    core = Core(WINDOWS).send_all(frames(noise(40) + 2, 8)).wait(9)
    assert core.statuses == ["ok", "ok"]
    core.wait(0, wall_jump_s=10**6).wait(0.5)
    assert core.statuses == ["ok", "ok"]
    core.wait(1).wait(60)
    assert core.statuses == ["ok", "ok", "no_data"]
    state = core.state
    assert (state["status"], state["alarm"], state["episode_since"]) == ("no_data", 1, T0 + 1.938)
    core.wait(8 * 86_400)
    assert core.gateway.wearer_count == 0
    assert core.episodes() == [("start", "ill"), ("abandoned", "ill")]
    assert core.episodes(equipment=1) == [("start", "no_signal"), ("abandoned", "no_signal")]


def test_a_device_whose_clock_sticks_does_not_keep_its_old_diagnosis():
    core = Core(WINDOWS).send_all(frames(noise(32), 8))
    core.send_all(({"time": T0 - 60, "a": 1, "b": 1} for _ in range(20)), every_s=1)
    core.send_all(({"time": T0 + 1.95, "a": n, "b": 1} for n in range(25)), every_s=1)
    assert core.statuses.count("ok") == 1
    assert core.statuses[-1] == "no_data"


def test_a_device_id_cannot_change_a_topics_shape():
    core = Core(RECORDS, 'topic = "in"\ndevice = "id"')
    names = ["a/b", "a%2Fb", "#", "+", "\0", "\uffff"]
    core.send_all(({"id": name, "a": 1, "b": 1} for name in [*names, "", "x" * 200]), topic="in")
    levels = [topic.decode().split("/")[4:] for topic, _ in core.published]
    assert levels == [["a%2Fb"], ["a%252Fb"], ["%23"], ["%2B"], ["%00"], ["%EF%BF%BF"]]
    assert [d["device"] for d in core.said()] == names
    assert len(core.reasons) == 2


def test_a_stream_never_feeds_on_a_gateways_output():
    core = Core(RECORDS, 'topic = "{device...}"').send(records(1)[0], "vitalgate/g/diagnosis/s/p1")
    assert core.said() == []
    assert core.send(records(1)[0], "a/b").said()[0]["device"] == "a/b"


def test_a_flood_of_ids_neither_grows_nor_displaces_a_real_device():
    core = Core(WINDOWS, tables="[limits]\ndevices = 20")
    for index, frame in enumerate(frames(noise(240), 4)):
        core.send(frame)
        for junk in range(10):
            core.send(frame, f"in/junk-{index}-{junk}")
    assert core.gateway.wearer_count == 20
    assert core.said() == Core(WINDOWS).send_all(frames(noise(240), 4)).said()


def test_a_flood_of_ids_does_not_silence_a_known_patients_alarm():
    core = Core(RECORDS, tables="[limits]\ndevices = 20").send_all(records(-1, -1))
    for serial in range(2):
        for junk in range(30):
            core.send(records(1)[0], f"in/junk-{serial}-{junk}")
        core.send({"time": T0 + 9 + serial, "a": 1, "b": 1})
    assert [event["device"] for event in core.said("episode")] == ["p1"]


def test_equal_records_in_one_message_have_their_own_ids_and_a_limit():
    core = Core(RECORDS).send({"time": T0, "a": [1, 1], "b": [1, 1]})
    core.send({"a": [1] * 20_001, "b": [1] * 20_001})
    assert len({d["id"] for d in core.said()}) == 2
    assert core.reasons == ["the message has more than 20000 samples"]


def test_a_flood_is_shed_and_counted_but_a_backlog_is_not():
    count = RateLimit.BURST + 500

    def diagnoses_of(step_s):
        core = Core(RECORDS)
        bodies = (b'{"time": %f, "a": 1, "b": %d}' % (T0 + i * step_s, i) for i in range(count))
        core.receive([Incoming(b"in/p1", body, 1) for body in bodies])
        assert core.output.diagnoses + core.output.shed == count
        assert len(core.reasons) == core.output.shed
        return core.output.diagnoses

    assert diagnoses_of(0.01) == count
    assert diagnoses_of(0.000_001) < count - 400


def test_samples_that_no_window_can_use_are_shed_under_a_memory_cap():
    core = Core(WINDOWS, 'topic = "in/{device}"\noptional = true', "[limits]\nbuffers_mb = 1")
    core.send_all(frames(noise(700_000, channels=1), 5000, names="a"))  # and `b` never comes
    assert core.output.shed == 1
    assert core.statuses == ["poor_signal"]


def test_rejections_are_summed_not_repeated():
    core = Core(RECORDS)
    for device in range(100):
        core.send_all([b"junk"] * 3, topic=f"in/{device}")
    rejections = Rejections()
    first = rejections.to_say(core.rejections, 0)
    assert len(first) == 20
    assert rejections.to_say(core.rejections, 1) == {}
    assert sum(first.values()) + sum(rejections.to_say([], PERIOD_S).values()) == 600


def test_the_samples_behind_a_diagnosis_come_only_on_request():
    values, core = noise(40), Core(WINDOWS)
    *first, second = frames(values, 8)
    core.send_all(first).output.with_samples = True
    (samples,) = [event for event in core.send(second).events if type(event) is Samples]
    assert samples.diagnosis.id == core.said()[1]["id"]
    assert samples.x == values[8:].T.astype("f4").tobytes()


def test_a_swap_loses_no_sample_even_to_another_window_length():
    messages, longer = frames(noise(240), 4), toy_model(window=Window(48, 8, 16))
    core = Core(WINDOWS).send_all(messages[:7]).swap(longer).send_all(messages[7:])
    assert core.said() == Core(longer).send_all(messages).said()


def test_other_classes_are_refused_unless_the_stream_allows_them():
    other = toy_model(classes=("cold", "flu"))
    with pytest.raises(UserError, match="allow_new_classes"):
        Core(RECORDS).swap(other)
    core = Core(RECORDS).swap(other, 'topic = "in/{device}"\nallow_new_classes = true')
    assert core.send(records(1)[0]).said()[0]["label"] == "cold"


def test_every_message_that_no_stream_takes_is_counted():
    assert Core(RECORDS).send_all(records(1, 1, 1), topic="out/p1").output.unrouted == 3


def test_a_time_may_be_a_quoted_number():
    assert Core(RECORDS).send({"time": f"{T0}.5", "a": 1, "b": 1}).said()[0]["time"] == T0 + 0.5
