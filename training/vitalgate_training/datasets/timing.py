"""Work out a model's `Window` and `Input`s from the options and from how a recording is timed."""

import math
import re

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_INPUT_VALUES, Input, Window
from vitalgate_edge.signal.floor import JITTER_S
from vitalgate_edge.signal.rates import measure_rate_hz
from vitalgate_training.readers.clock import ROWS_JUDGED
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.recording import ChannelGroup, Recording
from vitalgate_training.readers.time_columns import split_unit

_SIZE = re.compile(rf"(\d+\.?\d*|\.\d+) *({'|'.join(SECONDS_IN)})?")
_INTERVAL_NAME = re.compile(r"(?:.* )?(?:rri?|ibi|nni?|ppi?|interval|stride)s?(?: .*)?")
# Stamps jitter, and come in batches, but over this many samples an even signal keeps time.
_SPAN = 32
_EVEN_WITHIN = 0.2
_FASTEST_EVENTS_HZ = 10
# Events that are cut by time may come this many times faster or slower than is typical.
_ROOM_FOR_EVENTS = 3
# A rate is rounded within its error, which is at least what clocks drift, and counts up to this.
_STANDARD_ERRORS, _CRYSTAL_ERROR, _MOST_ROUNDING = 4, 1e-4, 0.004


def plan_windows(recording: Recording, options: DataOptions) -> tuple[Window, tuple[Input, ...]]:
    for group in recording.groups:
        if not group.rate_hz and group.times_s[-1] <= group.times_s[0]:
            raise UserError(f"the clock of {recording.name} stands still; check --clock")
    intervals = [interval_units_s(group) for group in recording.groups]
    rates_hz = [mean_rate_hz(group) for group in recording.groups]
    lead = int(np.argmax(rates_hz))
    by_count = _size(options.window, "--window")[1] is None
    events = any(map(any, intervals)) or (by_count and not _is_even(recording.groups[lead]))
    if events and options.rate is not None:
        raise UserError(f"{recording.name} holds events, such as heartbeats; leave out --rate")
    rate_hz, timed = float(options.rate or rates_hz[lead]), events and not by_count
    if timed:
        rates_hz = [float(f"{own_hz:.3g}") for own_hz in rates_hz]
        rate_hz = math.ceil(_ROOM_FOR_EVENTS * rate_hz)
        if options.hop is not None and _size(options.hop, "--hop")[1] is None:
            raise UserError("give --window and --hop both as durations, or both as counts")
    elif events:
        rate_hz = float(f"{rate_hz:.3g}")
    samples = _samples(options.window, "--window", rate_hz)
    hop = samples if options.hop is None else _samples(options.hop, "--hop", rate_hz)
    if samples < 2 or hop < 1:
        raise UserError(
            f"at {rate_hz:.4g} Hz, the window has {samples} samples and the hop {hop}; make them "
            "longer or, if that rate is wrong, give --clock-unit"
        )
    inputs = tuple(
        Input(name, unit, None, own_hz if own_hz < 0.99 * rate_hz else None, interval_s)
        for group, own_hz, units_s in zip(recording.groups, rates_hz, intervals, strict=True)
        for name, unit, interval_s in zip(group.names, group.units, units_s, strict=True)
    )
    if samples * len(inputs) > MAX_INPUT_VALUES:
        raise UserError(
            f"a window may hold {MAX_INPUT_VALUES:,} values, not {samples * len(inputs):,}; "
            "shorten it, lower --rate, or pick --channels"
        )
    shortest = math.ceil(samples / _ROOM_FOR_EVENTS**2) if timed else None
    return Window(samples, hop, rate_hz, events, shortest=shortest, timed=timed), inputs


def check_window(window: Window, options: DataOptions) -> None:
    """A model's windows are fixed, so the options may only repeat them."""
    if options.window == "row":
        return
    sizes = ("--window", options.window, window.samples), ("--hop", options.hop, window.hop)
    for option, setting, samples in sizes:
        if setting is not None and _samples(setting, option, window.rate_hz) != samples:
            raise UserError(
                f"the model was trained with {option} {samples} (samples, at "
                f"{window.rate_hz:g} Hz), which cannot be changed; leave out {option}"
            )


def mean_rate_hz(group: ChannelGroup) -> float:
    """The stated rate; else the measured one, with only the digits that the stamps support."""
    if group.rate_hz:
        return group.rate_hz
    rate_hz, error = measure_rate_hz(group.times_s[:ROWS_JUDGED])
    if not math.isfinite(rate_hz):
        # Too few bursts to measure, which leaves the plain mean.
        rate_hz = (len(group.times_s) - 1) / float(np.ptp(group.times_s))
    error = min(max(_STANDARD_ERRORS * error, _CRYSTAL_ERROR), _MOST_ROUNDING)
    rounded = (float(f"{rate_hz:.{digits}g}") for digits in range(1, 18))
    return next(plain for plain in rounded if abs(plain / rate_hz - 1) <= error)


def interval_units_s(group: ChannelGroup) -> list[float | None]:
    """For each channel whose values are the time since the previous sample: its unit in seconds."""
    steps_s = np.diff(group.times_s[:10_000])

    def unit_s(name: str, values: Array) -> float | None:
        usable = (values > 0) & (steps_s > 0)
        if group.rate_hz or usable.sum() < max(2, len(values) / 2):
            return None
        ratios = steps_s[usable] / values[usable]
        unit = next((u for u in SECONDS_IN.values() if abs(np.median(ratios) / u - 1) < 0.15), None)
        # Where the clock is that of arrival, only the name shows that the match is no accident.
        named = _INTERVAL_NAME.fullmatch(split_unit(name)[0])
        follows = unit and np.median(np.abs(ratios / unit - 1)) < _spread(steps_s[usable]) / 10
        return unit if named or follows else None

    columns = group.values[1 : len(steps_s) + 1].T
    return [unit_s(name, values) for name, values in zip(group.names, columns, strict=True)]


def _is_even(group: ChannelGroup) -> bool:
    if group.rate_hz:
        return True
    times_s = group.times_s[:ROWS_JUDGED]
    span = min(_SPAN, max(1, len(times_s) // 4))
    steps_s = np.diff(times_s)
    if _spread(steps_s) < 0.02 or measure_rate_hz(times_s)[0] > _FASTEST_EVENTS_HZ:
        return True
    # Beats and strides wander from one to the next by more than any logger's stamps do.
    is_slow = np.median(steps_s) > 4 * JITTER_S
    return not is_slow and _spread(times_s[span:] - times_s[:-span]) < _EVEN_WITHIN


def _spread(durations_s: Array) -> float:
    low, middle, high = np.quantile(durations_s, [0.2, 0.5, 0.8])
    return float((high - low) / middle) if middle > 0 else np.inf


def _size(setting: object, option: str) -> tuple[float, str | None]:
    match = _SIZE.fullmatch(str(setting).strip().lower())
    if match is None or not (match[2] or match[1].isdecimal()) or float(match[1]) > 1e12:
        raise UserError(f"{option} takes a duration (4s, 500ms) or a count (64), not {setting!r}")
    return float(match[1]), match[2]


def _samples(setting: object, option: str, rate_hz: float) -> int:
    amount, unit = _size(setting, option)
    return round(amount * SECONDS_IN[unit] * rate_hz if unit else amount)
