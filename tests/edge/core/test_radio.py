"""A real link loses, delays and bunches messages, and devices are not as configured."""

import numpy as np
import pytest

from tests.support.core import T0, Core, frames, noise
from tests.support.models import toy_model
from tests.support.radio import Link
from vitalgate_edge.core.events import Samples
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.rates import measure_rate_hz
from vitalgate_edge.signal.recorded import RecordedTrack, cut_recording

GAIT = Window(256, 64, 64, max_lost=0.25)
TAKES_LOSS, TAKES_NONE = (toy_model("a", w, gain=1e-6) for w in (GAIT, Window(256, 64, 64)))
RHYTHM = Window(32, 16, 1.25, events=True, max_lost=0.25)
BEATS = toy_model([Input("rr", interval_s=0.001)], RHYTHM, gain=1e-3)
SECONDS = 120
WINDOWS = SECONDS - 3


def counting(size, seconds=SECONDS, rate_hz=64, start_s=T0):
    """Frames whose samples are their own numbers."""
    return frames(np.arange(seconds * rate_hz)[:, None], size, start_s, rate_hz, "a")


def beats(count, seed=0):
    intervals_ms = (800 + 100 * noise(count, seed, 1)[:, 0]).round()
    times_s = T0 + intervals_ms.cumsum() / 1000
    return [{"time": t, "rr": rr} for t, rr in zip(times_s, intervals_ms, strict=True)]


def watched(model, stream='topic = "in/{device}"'):
    core = Core(model, f"{stream}\nsilence_s = 1000")
    core.output.with_samples = True
    return core


def answered(core):
    """The windows that got a label."""
    events = [event for event in core.events if type(event) is Samples]
    return [np.frombuffer(e.x, np.float32) for e in events if e.diagnosis.label_index >= 0]


def is_in_place(window):
    """Every sample is where it belongs: none was spliced, invented or resampled."""
    return np.nanmax(origins := window - np.arange(len(window))) == np.nanmin(origins)


def reasons(core):
    return " | ".join({diagnosis["reason"] for diagnosis in core.said() if diagnosis["reason"]})


@pytest.mark.parametrize("size", [1, 4, 16])
@pytest.mark.parametrize(
    "link",
    [Link(lost=0.05), Link(dropout=(0.25, 4)), Link(late_s=0.1), Link(stall=(3, 10))],
    ids=["loss", "dropouts", "jitter", "stalls"],
)
def test_answers_go_on_with_every_sample_in_its_place(link, size):
    core = watched(TAKES_LOSS).send_live(link.carry(counting(size))).wait(5)
    assert len(answered(core)) >= 0.95 * WINDOWS
    assert all(map(is_in_place, answered(core)))


def test_a_frame_after_a_gap_is_kept_when_only_the_next_agrees_with_our_clock():
    sent = counting(16, 20)
    core = watched(TAKES_LOSS).send_live(sent[:24]).wait(sent[48]["time"] + 2.1 - sent[23]["time"])
    for message in sent[48:]:
        core.send(message)
    assert 48 * 16 in [window[0] for window in answered(core)]


def test_loss_shows_through_jitter():
    core = watched(TAKES_LOSS).send_live(Link(0.05, 0.03).carry(counting(16))).wait(5)
    assert sum(map(is_in_place, answered(core))) >= 0.9 * WINDOWS


def test_live_loss_gives_the_windows_of_the_same_recording():
    messages = list(Link(lost=0.05).carry(counting(4)))
    values = np.concatenate([message["a"] for message in messages])
    cuts = cut_recording(
        GAIT, [Input("a")], [RecordedTrack((0,), T0 + values / 64, values[:, None])]
    )
    live = answered(watched(TAKES_LOSS).send_live(messages).wait(5))
    assert np.array_equal(live, [cut.x[0] for cut in cuts], equal_nan=True)
    assert np.isnan(live).any()


def test_a_model_that_takes_no_loss_gets_none():
    core = watched(TAKES_NONE).send_live(Link(lost=0.02).carry(counting(16))).wait(5)
    assert "a has a gap" in reasons(core)
    assert all(is_in_place(x) and not np.isnan(x).any() for x in answered(core))


def test_more_loss_than_was_tested_is_a_poor_signal():
    core = watched(TAKES_LOSS).send_live(Link(dropout=(1.5, 4)).carry(counting(4))).wait(5)
    assert set(core.statuses) == {"poor_signal"}
    assert core.output.answered_share == 0


@pytest.mark.parametrize("link", [Link(lost=0.05), Link(late_s=0.1), Link(0.05, 0.05)])
def test_a_lost_beat_is_missing_and_never_made_up(link):
    sent = beats(1600)
    heard = list(link.carry(sent))
    windows = answered(watched(BEATS).send_live(heard).wait(5))
    assert len(windows) >= 0.95 * 99
    stream = np.concatenate([windows[0], *(window[16:] for window in windows[1:])])
    known = stream[~np.isnan(stream)]
    assert known.tolist() == [message["rr"] for message in heard[: len(known)]]
    assert np.isnan(stream).sum() == pytest.approx(len(sent) - len(heard), abs=5 * bool(link.lost))


def burst_stamps(count, rate_hz, every_s):
    """Each sample is stamped when its burst arrives."""
    taken_s = np.arange(count) / rate_hz
    return T0 + np.ceil(taken_s / every_s + 1e-9) * every_s + taken_s % every_s / 500


@pytest.mark.parametrize(
    "stamps_s",
    [burst_stamps(3840, 64, 0.1), burst_stamps(3840, 64, 0.48), T0 + np.arange(3840) // 64],
    ids=["short bursts", "long bursts", "whole seconds"],
)
def test_stamps_in_bursts_give_the_true_rate_and_whole_windows(stamps_s):
    values = np.arange(len(stamps_s))
    assert measure_rate_hz(stamps_s)[0] == pytest.approx(64, rel=0.002)
    cuts = list(cut_recording(GAIT, [Input("a")], [RecordedTrack((0,), stamps_s, values[:, None])]))
    singles = ({"time": t, "a": a} for t, a in zip(stamps_s.tolist(), values.tolist(), strict=True))
    live = answered(watched(TAKES_LOSS).send_live(singles).wait(5))
    whole = np.lib.stride_tricks.sliding_window_view(values, 256)[::64]
    assert np.array_equal([cut.x[0] for cut in cuts], whole)
    assert np.array_equal(live, whole)


@pytest.mark.parametrize("rate_hz", [52, 61, 80])
def test_another_rate_is_learnt_through_jitter(rate_hz):
    core = watched(TAKES_LOSS).send_live(Link(late_s=0.05).carry(counting(8, 60, rate_hz)))
    spans = [window[-1] - window[0] for window in answered(core)[-30:]]
    assert spans == pytest.approx([255 * rate_hz / 64] * 30, rel=0.02)


@pytest.mark.parametrize("is_stamped", [False, True])
def test_a_relay_that_drains_its_buffer_is_no_faster_device(is_stamped):
    core = watched(TAKES_LOSS)
    for message in counting(16):
        taken_s = message.pop("time") - T0 + 0.25
        sent_s = max(taken_s, 60 + (taken_s - 30) / 4) if taken_s > 30 else taken_s
        core.wait(T0 + sent_s - core.now.wall_s)
        core.send(message | {"time": T0 + sent_s} if is_stamped else message)
    assert len(answered(core.wait(5))) >= WINDOWS - 8
    assert all(map(is_in_place, answered(core)))


def test_untimed_samples_far_above_the_rate_are_not_believed():
    core = watched(TAKES_LOSS).send_all(counting(16, start_s=None), 0.25 / 4).wait(5)
    assert answered(core) == []
    assert "rate_hz" in reasons(core)


@pytest.mark.parametrize(("rate_hz", "size"), [(128, 512), (128, 256), (50, 256), (64, 256)])
def test_a_frame_as_long_as_a_window_waits_until_its_rate_is_known(rate_hz, size):
    first, *rest = counting(size, 64, rate_hz)
    core = watched(TAKES_LOSS).send(first).wait(1)
    assert core.said() == []
    windows = answered(core.send_live(rest))
    assert len(windows) >= 59
    assert [x[-1] - x[0] for x in windows] == pytest.approx(
        [255 * rate_hz / 64] * len(windows), abs=1
    )


def test_a_lone_frame_is_answered_only_if_its_rate_is_given():
    frame = counting(256, 4)[0]
    assert "rate of a is not known" in reasons(watched(TAKES_LOSS).send(frame).wait(20))
    assert watched(TAKES_LOSS, 'topic = "in/p1"\nrate_hz = 64').send(frame).statuses == ["ok"]


def test_a_rate_far_too_low_is_named():
    core = watched(TAKES_LOSS).send_live(counting(8, 30, rate_hz=32))
    assert reasons(core) == "a comes at 32 Hz, and the model needs at least 44.8"


@pytest.mark.parametrize("joins_at_s", [0, 30])
@pytest.mark.parametrize("topics", [("left", "right"), ("one", "one")])
@pytest.mark.parametrize("kind", ["beats", "frames", "samples"])
def test_two_senders_under_one_id_are_named_and_never_mixed(kind, topics, joins_at_s):
    if kind == "beats":
        model, left, right = BEATS, beats(300), beats(300, seed=1)
    else:
        size = 16 if kind == "frames" else 1
        # On one topic, two senders exactly out of step would be one device at twice the rate.
        lag_s = size / 64 * (0.3 if topics[0] == topics[1] else 0.5)
        model, left, right = TAKES_LOSS, counting(size, 60), counting(size, 60, 64, T0 + lag_s)
    sent = [(body, topics[0]) for body in left]
    sent += [(body, topics[1]) for body in right if body["time"] > T0 + joins_at_s]
    core = watched(model, 'topic = "in/{device}/#"')
    for body, topic in sorted(sent, key=lambda pair: pair[0]["time"]):
        core.send_live([body], f"in/p1/{topic}")
    assert (
        max((d["time"] for d in core.said() if d["status"] == "ok"), default=0)
        < T0 + joins_at_s + 2
    )
    assert "two senders share this id" in core.said()[-1]["reason"]


@pytest.mark.parametrize("clock", ["unix", "boot"])
@pytest.mark.parametrize("is_live_first", [True, False])
def test_backfill_between_live_frames_is_diagnosed_in_its_own_time(is_live_first, clock):
    messages = counting(16, 180)
    before, missed, live = messages[:240], messages[240:480], messages[480:]
    core = watched(
        TAKES_LOSS, f'topic = "in/{{device}}"\ntime = {{ path = "time", epoch = "{clock}" }}'
    )
    core.send_live(before, after_s=0.25)
    for old, new in zip(missed, live, strict=True):
        core.wait(new["time"] + 0.25 - core.now.wall_s).send_all(
            [new, old][:: 2 * is_live_first - 1]
        )
    ends = sorted(np.nanmax(window) / 64 for window in answered(core.wait(2000)))
    assert len(ends) >= 3 * 56
    assert all(map(is_in_place, answered(core)))
    assert ends == pytest.approx(
        sorted(d["time"] - T0 for d in core.said() if d["probability"]), abs=0.1
    )
    assert sum(d["late"] for d in core.said()) >= 56
    assert core.output.rejected == 0


def test_a_boot_clock_backlog_is_dated_back_from_its_end():
    core = watched(TAKES_NONE, 'topic = "in/{device}"\ntime = { path = "time", epoch = "boot" }')
    core.send_all(counting(64, 1800, start_s=500), every_s=0.001).wait(6)
    times_s = [diagnosis["time"] for diagnosis in core.said()]
    assert np.diff(times_s) == pytest.approx(np.ones(1796), abs=0.002)
    assert times_s[-1] == pytest.approx(T0 + 1.8, abs=0.1)


@pytest.mark.parametrize("link", [Link(), Link(lost=0.05), Link(dropout=(200, 600))])
def test_beats_cut_by_time_are_those_of_each_minute_live_and_in_a_file(link):
    minutes = Window(240, 120, 4, events=True, max_lost=0.25, shortest=27, timed=True)
    inputs = [Input("rr", rate_hz=1.25, interval_s=0.001)]
    heard = list(link.carry(beats(1500)))
    times_s, rr = np.array([(message["time"], message["rr"]) for message in heard]).T
    cuts = [
        c
        for c in cut_recording(minutes, inputs, [RecordedTrack((0,), times_s, rr[:, None])])
        if c.x is not None
    ]
    live = answered(watched(toy_model(inputs, minutes, gain=1e-3)).send_live(heard).wait(5))
    assert np.array_equal(live, [cut.x[0] for cut in cuts], equal_nan=True)
    assert len(cuts) >= (23 if link.dropout[0] else 38)
    for cut in cuts:
        within = (times_s >= cut.start_s) & (times_s < cut.start_s + 60)
        assert cut.x[~np.isnan(cut.x)].tolist() == rr[within].tolist()


def notified(mean_ms, seed=0, start_s=T0):
    """A strap that tells a phone once a second of its beats since the last time."""
    intervals_ms = (mean_ms + 10 * noise(600, seed, 1)[:, 0]).round()
    seconds = np.ceil(intervals_ms.cumsum() / 1000)
    return [
        {"time": start_s + s, "rr": intervals_ms[seconds == s].tolist()} for s in np.unique(seconds)
    ]


BY_PHONE = 'topic = "in/{device}"\ntime = { path = "time", marks = "last" }'


@pytest.mark.parametrize("bpm", [50, 58, 60, 61, 75, 120])
def test_beats_that_wait_for_a_notification_are_not_lost(bpm):
    windows = answered(watched(BEATS, BY_PHONE).send_live(notified(60_000 / bpm)).wait(5))
    assert len(windows) == 36
    assert np.isnan(windows).sum() <= 2


def test_a_second_strap_on_the_same_topic_is_not_mixed_in():
    second = [message for message in notified(900, 1, T0 + 0.3) if message["time"] > T0 + 100]
    sent = sorted(notified(700) + second[:250], key=lambda message: message["time"])
    core = watched(BEATS, BY_PHONE).send_live(sent)
    mixed = [np.nanmax(x) - np.nanmin(x) > 150 for x in answered(core)]
    assert sum(mixed) <= 2  # those that hold the moment at which it joined
    assert not mixed[-1]
    assert "two senders" in reasons(core)


@pytest.mark.parametrize("skew_s", [1, 3, -30])
def test_two_topics_that_fill_the_same_time_are_two_senders(skew_s):
    core = watched(BEATS, 'topic = "in/{device}/#"')
    sent = [(b, "left", 0) for b in beats(200)] + [(b, "right", skew_s) for b in beats(200, 1)]
    for body, side, skew in sorted(sent, key=lambda entry: entry[0]["time"]):
        core.wait(body["time"] - core.now.wall_s).send(
            body | {"time": body["time"] + skew}, f"in/p1/{side}"
        )
    assert "different topics" in core.said()[-1]["reason"]


@pytest.mark.parametrize("topics", [["a", "b"], ["ab"]], ids=["in turn", "copies"])
def test_two_relays_are_one_sender(topics):
    core = watched(TAKES_LOSS, 'topic = "in/{device}/#"')
    for index, body in enumerate(counting(16, 30)):
        for relay in topics[index % len(topics)]:
            core.send_live([body], f"in/p1/{relay}")
    assert core.statuses == ["ok"] * 27


def test_equal_samples_under_one_whole_second_are_no_repeats():
    values = np.random.default_rng(0).integers(100, size=1280).tolist()
    values[:2] = 0, 1
    core = watched(TAKES_LOSS).send_live(
        {"time": T0 + i // 64, "a": a} for i, a in enumerate(values)
    )
    assert answered(core.wait(5))[-1].tolist() == values[-256:]
