"""A model of a number answers with an interval, and alarms beyond a limit."""

import json

import pytest

from tests.support.core import T0, Core, config_of, loaded
from tests.support.models import number_model, toy_model
from tests.support.schemas import checked
from vitalgate_edge.daemon.model_files import stream_warnings
from vitalgate_edge.dashboards import discovery
from vitalgate_edge.errors import UserError
from vitalgate_edge.fleet.compatibility import mismatches
from vitalgate_edge.messages import encode_state
from vitalgate_edge.model import Model
from vitalgate_edge.model.rulebook import Rulebook

MODEL = number_model(alarm_below=40, alarm_above=150)
TOPIC = 'topic = "in/{device}"\n'


def given(core, *values):
    start_s = core.now.wall_s + 1
    return core.send_live({"time": start_s + i, "a": a} for i, a in enumerate(values))


def column(core, key, kind="diagnosis"):
    return [message[key] for message in core.said(kind)]


def latest(core):
    return core.gateway.streams["s"].wearers["p1"].latest


def test_an_estimate_stands_in_place_of_the_label_and_probabilities():
    core = given(Core(MODEL), 70.5).wait(400)
    answer, silence = core.said()
    assert [answer[key] for key in ("status", "value", "low", "high")] == ["ok", 70.5, 65.5, 75.5]
    assert [silence[key] for key in ("status", "value", "low")] == ["no_data", None, None]
    for message in answer, silence:
        assert not {"label", "label_index", "probability"} & set(message)
    checked("vitalgate/g/state", encode_state(latest(core), None))


def test_a_wearers_name_is_never_taken_for_a_key():
    name = '"label":"alarm":'
    assert column(Core(MODEL).send({"a": 70}, f"in/{name}"), "device") == [name]


def test_either_limit_alarms_and_an_interval_across_one_is_uncertain():
    core = given(Core(MODEL), 147, 160, 152, 70, 70, 70, 30, 30)
    assert column(core, "alarm") == [0, 0, 1, 1, 1, 0, 0, 1]
    assert core.statuses[:4] == ["uncertain", "ok", "uncertain", "ok"]
    assert column(core, "label", "episode") == ["above", "within", "below"]
    assert column(core, "since", "episode")[0] == T0 + 2


def test_a_streams_limit_replaces_the_cards_on_that_side_alone():
    core = given(Core(MODEL, TOPIC + "alarm_above = 100"), 102, 147, 70, 70, 70, 30, 30)
    assert column(core, "alarm") == [0, 1, 1, 1, 0, 0, 1]
    assert core.statuses[:2] == ["uncertain", "ok"]
    for setting in ("alarm_above = inf", "alarm = []"):
        assert not any(column(given(Core(MODEL, TOPIC + setting), 200, 200, 200), "alarm"))


@pytest.mark.parametrize(
    ("model", "setting", "cause"),
    [
        (MODEL, "alarm_above = 30", "low limit, 40, must be under its high, 30"),
        (MODEL, "alarm_above = nan", "must be under"),
        (MODEL, 'alarm = ["ill"]', "set `alarm_above` or `alarm_below`"),
        (toy_model(), "alarm_below = 3", "`alarm_below` needs a model .* --regress"),
    ],
    ids=["crossed", "nan", "classes", "classifier"],
)
def test_limits_that_cannot_work_are_refused(model, setting, cause):
    with pytest.raises(UserError, match=cause):
        Core(model, TOPIC + setting)


def test_an_unknown_interval_is_null_and_a_count_stays_above_zero():
    (unknown,) = given(Core(number_model(margin=None)), 2).said()
    (count,) = given(Core(number_model(never_negative=True)), 2).said()
    assert [(m["value"], m["low"], m["high"]) for m in (unknown, count)] == [
        (2, None, None),
        (2, 0, 7),
    ]


def test_no_skill_and_no_limit_are_both_said():
    core = given(Core(number_model(has_skill=False)), 70)
    no_alarm, no_skill = stream_warnings(core.gateway)
    assert "`alarm_above`" in no_alarm and "no skill" in no_skill
    assert core.statuses == ["uncertain"]


def test_a_wrong_graph_fails_its_test_vectors():
    with pytest.raises(UserError, match="a value is off by"):
        Model(number_model(gain=1.1))


def test_an_open_alarm_outlasts_a_restart():
    core = given(Core(MODEL), 160, 160)
    core.restart()
    assert latest(core).by_class["value"] == 160
    assert column(given(core, 70), "alarm") == [0, 1, 1]


def test_another_number_or_a_lost_limit_is_no_quiet_update():
    with pytest.raises(UserError, match=r"gives the number speed \(bpm\), not the number pulse"):
        Core(MODEL).swap(number_model(name="speed"))
    with pytest.raises(UserError, match="gives classes, not the number"):
        Core(MODEL).swap(toy_model("a"))
    new, old = loaded(number_model(alarm_below=40)).card, loaded(MODEL).card
    assert mismatches(new, old, old.inputs, config_of().streams["s"]) == [
        "would stop the alarms above a limit"
    ]


def test_home_assistant_gets_a_measurement_that_goes_blank_when_old():
    shown = discovery.Shown.of(card := loaded(MODEL).card, Rulebook(card))
    entities = json.loads(discovery.describe("g", "s", "p1", shown, 10))["components"]
    assert set(entities) == {"value", "low", "high", "alarm", "alarms", "status", "reason"}
    assert entities["value"]["unit_of_measurement"] == "bpm"
    answer = latest(given(Core(MODEL), 70))
    now, old = (
        json.loads(discovery.current(answer, status, shown)) for status in ("ok", "outdated")
    )
    assert [(each["value"], each["low"], each["high"]) for each in (now, old)] == [
        (70, 65, 75),
        (None,) * 3,
    ]
