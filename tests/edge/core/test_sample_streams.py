"""How samples reach the gateway must never change a diagnosis."""

import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.core import T0, Core, frames, loaded, noise
from tests.support.models import RATE_HZ, WINDOW, toy_model
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.recorded import RecordedTrack, cut_recording

MODEL = toy_model(window=WINDOW)
VALUES = noise(240)
WINDOWS = 27


def clean():
    return Core(MODEL).send_all(frames(VALUES, 4)).said()


def split(times_s, values, edges, stamp_each):
    for first, stop in pairwise(sorted({0, *edges, len(values)})):
        time, (a, b) = times_s[first:stop].tolist(), values[first:stop].T.tolist()
        if len(time) == 1:
            yield {"time": time[0], "a": a[0], "b": b[0]}
        else:
            yield {"time": time if stamp_each else time[0], "a": a, "b": b}


splits = st.sets(st.integers(1, len(VALUES) - 1), max_size=200)


@settings(max_examples=60)
@given(splits, st.booleans(), st.integers(1, 239), st.sampled_from([0, 0.5, 30]))
def test_live_equals_predict_however_the_samples_are_split(edges, stamp_each, gap_at, gap_s):
    times_s = T0 + np.arange(len(VALUES)) / RATE_HZ
    times_s[gap_at:] += gap_s
    edges = edges if stamp_each else edges | {gap_at}
    core = Core(MODEL, f'topic = "in/{{device}}"\nrate_hz = {RATE_HZ}\nsilence_s = 100')
    core.send_all(split(times_s, VALUES, edges, stamp_each)).wait(60)
    model = loaded(MODEL)
    cuts = list(cut_recording(WINDOW, model.card.inputs, [RecordedTrack((0, 1), times_s, VALUES)]))
    assert [d["time"] for d in core.said()] == pytest.approx(
        [c.end_s for c in cuts], abs=0.001, rel=0
    )
    assert [d["p_ill"] for d in core.said()] == pytest.approx(
        [None if c.x is None else model.diagnose(c.x[None]).probabilities[0, 0] for c in cuts],
        abs=1e-6,
    )
    if not gap_s:
        assert core.said() == clean()


@settings(max_examples=30)
@given(splits, st.sampled_from([13, 15.7, 16.3, 40, 67]))
def test_resampled_windows_equal_predicts_and_do_not_depend_on_the_split(edges, rate_hz):
    times_s = T0 + np.arange(len(VALUES)) / rate_hz
    whole = Core(MODEL).send_all(split(times_s, VALUES, [], True)).said()
    cuts = cut_recording(
        WINDOW, loaded(MODEL).card.inputs, [RecordedTrack((0, 1), times_s, VALUES)]
    )
    assert [d["time"] for d in whole] == pytest.approx([c.end_s for c in cuts], abs=0.001, rel=0)
    assert len(whole) >= 4
    assert Core(MODEL).send_all(split(times_s, VALUES, edges, True)).wait(3).said() == whole


@settings(max_examples=60)
@given(st.sampled_from([1, 2, 4, 8]), st.randoms(use_true_random=True))
def test_repeats_are_dropped_and_small_disorder_is_mended(size, random):
    messages = frames(VALUES, size)
    delivered = [
        (index + random.uniform(0, 2.9), message) for index, message in enumerate(messages)
    ]
    delivered += [
        (i + random.uniform(0, 40), m) for i, m in enumerate(messages) if random.random() < 0.2
    ]
    in_order_of_arrival = [message for _, message in sorted(delivered, key=lambda pair: pair[0])]
    assert Core(MODEL).send_all(in_order_of_arrival).wait(3).said() == clean()


def test_a_window_is_diagnosed_as_soon_as_it_is_complete():
    core = Core(MODEL).send_all(frames(VALUES[:31], 1))
    assert core.said() == []
    core.send(frames(VALUES, 1)[31])
    assert [(d["time"], d["status"]) for d in core.said()] == [(T0 + 1.938, "ok")]


def test_samples_sent_again_in_other_frames_are_dropped():
    core = Core(MODEL).send_all(frames(VALUES[:100], 4))
    assert core.send_all(frames(VALUES[90:], 15, T0 + 90 / RATE_HZ)).said() == clean()


def test_a_whole_backlog_sent_twice_is_diagnosed_once():
    assert Core(MODEL).send_all(frames(VALUES, 4) * 2).wait(3).said() == clean()


def test_a_lost_frame_gives_one_poor_signal():
    messages = frames(VALUES, 8)
    del messages[10]
    assert (
        Core(MODEL).send_all(messages, 0.5).statuses == ["ok"] * 7 + ["poor_signal"] + ["ok"] * 16
    )


@pytest.mark.parametrize("every_s", [0, 0.25])
def test_a_stray_stamp_in_the_far_future_changes_nothing(every_s):
    messages = frames(VALUES, 4)
    messages.insert(20, messages[20] | {"time": T0 + 10**8})
    core = Core(MODEL).send_all(messages, every_s).wait(3)
    assert (core.said(), core.output.rejected) == (clean(), 1)


@pytest.mark.parametrize("index", [0, 20])
def test_a_frame_with_a_wrong_stamp_costs_at_most_one_gap(index):
    messages = frames(VALUES, 4)
    messages[index]["time"] += 10**8
    core = Core(MODEL).send_all(messages).wait(3)
    assert core.statuses.count("poor_signal") == bool(index)
    assert core.statuses.count("ok") >= WINDOWS - 5
    assert max(d["time"] for d in core.said()) < T0 + 20


def test_a_clock_that_is_set_back_does_not_silence_the_stream():
    core = Core(MODEL).send_all(frames(VALUES, 4)).send_all(frames(noise(240, 1), 4, T0 - 3600))
    assert core.statuses == ["ok"] * 2 * WINDOWS


@pytest.mark.parametrize("rate_hz", [100, 128, 131, 200, 260, 390])
def test_the_rate_of_frames_is_learnt_from_their_stamps(rate_hz):
    model = toy_model(["a"], Window(520, 130, 130))
    seconds = np.arange(73 * 60)[:, None] / rate_hz
    core = Core(model).send_all(frames(seconds / 10, 73, T0, rate_hz, "a")).wait(3)
    assert set(core.statuses) == {"ok"}
    # The mean of a ramp says which four seconds the window held.
    middles_s = [10 * np.log(d["p_ill"] / d["p_well"]) for d in core.said()]
    assert middles_s == pytest.approx([d["time"] - T0 - 2 for d in core.said()], abs=0.012)
    assert np.diff(middles_s) == pytest.approx(1, abs=0.015)


def test_jittered_frames_give_the_clean_probabilities():
    messages = frames(VALUES, 4)
    for message, jitter_s in zip(
        messages, np.random.default_rng(0).uniform(-0.03, 0.03, 60), strict=True
    ):
        message["time"] += jitter_s
    jittered = Core(MODEL).send_all(messages).wait(3).said()
    assert [d["p_ill"] for d in jittered] == [d["p_ill"] for d in clean()]


def test_a_rate_far_too_low_is_a_poor_signal():
    assert set(Core(MODEL).send_all(frames(VALUES, 1, rate_hz=3)).statuses) == {"poor_signal"}


@pytest.mark.parametrize("damage", [np.nan, 0.5])
def test_a_missing_or_flat_channel_is_a_poor_signal(damage):
    messages = frames(VALUES, 8)
    for message in messages:
        message["b"] = [None if np.isnan(damage) else damage] * 8
    diagnosis = Core(MODEL).send_all(messages).said()[0]
    assert diagnosis.keys() == clean()[0].keys()
    assert (diagnosis["status"], diagnosis["label"], diagnosis["label_index"]) == (
        "poor_signal",
        "unknown",
        -1,
    )
    assert diagnosis["p_ill"] is diagnosis["probability"] is None


def test_samples_without_a_time_are_timed_by_arrival_whatever_the_wall_clock_does():
    messages = frames(VALUES, 4, None)
    core = Core(MODEL).send_all(messages[:30], 0.25).wait(0, wall_jump_s=-86_400)
    said = core.send_all(messages[30:], 0.25).said()
    assert [d["p_ill"] for d in said] == [d["p_ill"] for d in clean()]
    assert (said[0]["time"], said[-1]["time"]) == (T0 + 2, T0 + 15 - 86_400)
    assert len({d["id"] for d in said}) == WINDOWS


def test_a_backlog_without_times_is_a_poor_signal():
    assert Core(MODEL).send_all(frames(VALUES, 4, None)).statuses == ["poor_signal"]


def test_a_retained_message_is_no_sample():
    assert Core(MODEL).send(frames(VALUES, 240)[0], retain=True).said() == []


def test_a_run_of_intervals_is_timed_by_the_intervals():
    model = toy_model([Input("rr", interval_s=0.001)], Window(4, 4, 1.25, events=True), gain=1e-3)
    core = Core(model).send({"time": T0, "rr": [800, 600, 3000]})
    core.send({"time": T0 + 4.3, "rr": [700, 900]})
    assert [(d["time"], d["status"]) for d in core.said()] == [(T0 + 4.3, "ok")]


BOOT = 'topic = "in/{device}"\ntime = { path = "time", unit = "ms", epoch = "boot" }'


def uptime_frames(values, start_s):
    return [frame | {"time": frame["time"] * 1000} for frame in frames(values, 4, start_s)]


@pytest.mark.parametrize("every_s", [0, 0.25])
def test_a_reboot_is_one_gap(every_s):
    core = Core(MODEL, BOOT).send_all(uptime_frames(VALUES, 482), every_s)
    core.send_all(uptime_frames(noise(240, 1), 3), every_s).wait(6)
    assert core.statuses == ["ok"] * WINDOWS + ["poor_signal"] + ["ok"] * WINDOWS
    assert core.said()[-1]["time"] == pytest.approx(core.now.wall_s - 6, abs=0.3 + 20 * every_s)
    assert (np.diff([d["time"] for d in core.said()]) > 0).all()


def test_a_boot_clock_first_met_in_a_backlog_comes_right():
    messages = uptime_frames(noise(4000), 0)
    core = Core(MODEL, BOOT).send_all(messages[:600]).send_all(messages[600:], 0.25)
    assert core.said()[-1]["time"] == pytest.approx(core.now.wall_s, abs=1)


TWO_DEVICES = """
[[streams.s.sources]]
topic = "ankle/{device}"
channels = { a = "x" }
wearers = { left-7 = "p1" }
[[streams.s.sources]]
topic = "trunk/{device}"
channels = { b = "x" }
"""


@settings(max_examples=30)
@given(st.randoms(use_true_random=True), st.booleans())
def test_devices_worn_by_one_person_are_joined_in_any_interleaving(random, lose_a_frame):
    ankle = [("ankle/left-7", frame) for frame in frames(VALUES[:, :1], 5, names="x")]
    trunk = [("trunk/p1", frame) for frame in frames(VALUES[:, 1:], 8, names="x")]
    whole = frames(VALUES, 8)
    if lose_a_frame:
        del trunk[10], whole[10]
    core = Core(MODEL, TWO_DEVICES)
    while ankle or trunk:
        topic, frame = random.choice([queue for queue in (ankle, trunk) if queue]).pop(0)
        core.send(frame, topic)
    unnamed = {"reason": None}  # a gap's reason names its channel
    expected = [diagnosis | unnamed for diagnosis in Core(MODEL).send_all(whole).said()]
    assert [diagnosis | unnamed for diagnosis in core.said()] == expected


def test_one_silent_device_of_several_gives_no_data():
    core = Core(MODEL, TWO_DEVICES).send_all(frames(VALUES[:, 1:], 4, names="x"), 0.25, "trunk/p1")
    assert core.statuses == ["no_data"]


FAST = toy_model(window=Window(256, 64, 64))


@pytest.mark.parametrize("step_s", [-0.07, -0.3, -1.5, 0.3])
@pytest.mark.parametrize("lasting", [False, True])
def test_a_clock_that_steps_is_not_taken_for_another_rate(step_s, lasting):
    messages = frames(noise(3840), 32, rate_hz=64)
    for message in messages[20 : None if lasting else 21]:
        message["time"] += step_s
    core = Core(FAST).send_all(messages, 0.5)
    assert core.statuses.count("poor_signal") <= 2
    assert core.statuses[-40:] == ["ok"] * 40


def test_stamps_taken_at_sending_soon_stop_counting_as_gaps():
    messages = frames(noise(7680), 32, rate_hz=64)
    for message, jitter_s in zip(messages, noise(240, 1, 1).clip(-2, 2) * 0.02, strict=True):
        message["time"] += jitter_s[0]
    assert Core(FAST).send_all(messages, 0.5).statuses[-90:] == ["ok"] * 90


def test_ids_do_not_depend_on_how_stamps_were_rounded():
    def ids(size):
        messages = frames(noise(1920), size, rate_hz=64)
        return [
            d["id"]
            for d in Core(FAST).send_all(m | {"time": round(m["time"], 3)} for m in messages).said()
        ]

    assert ids(1) == ids(7) == ids(50)


@pytest.mark.parametrize(("offset_s", "size"), [(30, 4), (30, 48), (1e9, 4), (1e9, 48), (-1e8, 4)])
def test_a_stray_is_refused_at_a_live_pace_too(offset_s, size):
    messages = frames(noise(960), size)
    core = Core(MODEL).send_all(messages[:5], size / RATE_HZ)
    core.send(messages[5] | {"time": messages[5]["time"] + offset_s})
    for message in messages[5:]:
        core.wait(size / RATE_HZ - 0.01).wait(0.01).send(message)
    assert (core.said(), core.output.rejected) == (Core(MODEL).send_all(messages).said(), 1)


BEATS = toy_model([Input("rr", interval_s=0.001)], Window(16, 8, 1.25, events=True), gain=1e-3)


def beats(size):
    intervals_ms = (800 + 100 * noise(96, 0, 1)[:, 0]).round()
    times_s = T0 + intervals_ms.cumsum() / 1000
    return [
        {"time": times_s[i], "rr": intervals_ms[i : i + size].tolist()} for i in range(0, 96, size)
    ]


@pytest.mark.parametrize("size", [1, 2, 4])
def test_one_lost_beat_is_a_gap_and_swapped_ones_are_mended_at_a_live_pace(size):
    messages = beats(size)
    whole = Core(BEATS).send_all(messages).said()
    for at in (0, 9):
        messages[at : at + 2] = messages[at + 1], messages[at]
    assert Core(BEATS).send_all(messages, 0.8 * size).said() == whole
    del messages[15]
    assert Core(BEATS).send_all(messages, 0.8 * size).statuses.count("poor_signal") == 1


def test_beats_stamped_by_arrival_or_in_the_wrong_unit_still_make_windows():
    for spoil in (
        lambda m: {"time": round(m["time"]), "rr": m["rr"]},
        lambda m: m | {"rr": m["rr"][0] / 1000},
    ):
        assert Core(BEATS).send_all(map(spoil, beats(1))).wait(9).statuses == ["ok"] * 11


@pytest.mark.parametrize("rate_hz", [52, 80])
def test_the_rate_of_samples_without_a_time_is_learnt_from_their_arrival(rate_hz):
    core = Core(FAST).send_all(frames(noise(3200), 16, None), 16 / rate_hz)
    assert core.statuses[-20:] == ["ok"] * 20
    assert np.diff([d["time"] for d in core.said()[-20:]]) == pytest.approx(1, abs=0.04)


def test_one_stamp_of_zero_is_no_reboot():
    messages = uptime_frames(VALUES, 86_400)
    messages.insert(20, messages[20] | {"time": 0})
    assert max(d["time"] for d in Core(MODEL, BOOT).send_all(messages, 0.25).said()) < T0 + 20


def test_the_windows_of_one_long_message_never_all_exist_at_once():
    core = Core(
        toy_model(window=Window(5000, 5, RATE_HZ)), f'topic = "in/{{device}}"\nrate_hz = {RATE_HZ}'
    )
    (body,) = frames(noise(10_000), 10_000)
    tracemalloc.start()
    try:
        core.send(body).wait(10_000)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert core.output.answered == 1001  # windows of 40 kB each
    assert peak_bytes < 10e6


def test_input_may_wait_for_a_batch_only_while_it_has_its_own_stamps():
    core = Core(MODEL).send_all(frames(VALUES, 4))
    assert core.gateway.hop_s == WINDOW.hop_s
    core.send({"a": 1, "b": 2}, "in/p2")
    assert core.gateway.hop_s == 0
