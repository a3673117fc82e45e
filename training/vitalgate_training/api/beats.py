"""The heartbeats in recordings, as CSV."""

import csv
import io
import math
from pathlib import Path
from typing import TextIO

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.spreadsheets import as_text_cell
from vitalgate_training.console import tell
from vitalgate_training.datasets.timing import mean_rate_hz
from vitalgate_training.features.beats.channels import kinds_of, why_unfit
from vitalgate_training.features.beats.detection import BEAT_KINDS
from vitalgate_training.features.beats.finding import OVERLAP_S, find_beats
from vitalgate_training.features.beats.kinds import ECG, Kind
from vitalgate_training.readers.clock import usual_steps
from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ChannelGroup, ReadRequest, Recording
from vitalgate_training.readers.recordings import read_recordings

# Stamps jitter, so a beat is timed between stamps this far apart, and not by its nearest two.
_STAMP_EVERY_S = 30
_ROWS_WRITTEN = 4096


def write_beats(path: Path, options: DataOptions, output: TextIO) -> None:
    """A folder is read a recording at a time, and one channel of each is searched."""
    told = set()
    for number, recording in enumerate(read_recordings(path, ReadRequest(options, lazily=True))):
        (group, column, kind), *others = heart_channels(recording, options)
        if others and (name := group.names[column]) not in told:
            told.add(name)
            tell(f"{recording.name}: finding beats in {name!r}; pick another with --channels")
        if obstacle := why_unfit(kind, rate_hz := _rate_hz(group, recording)):
            raise UserError(f"{recording.name}: {obstacle}; if that is wrong, give --clock-unit")
        if not number:
            output.write("recording,time,confidence,rr_ms,kind\n")
        beats = _beats(group, column, rate_hz, kind)
        for start in range(0, len(beats), _ROWS_WRITTEN):
            output.write(_rows(recording.name, beats[start : start + _ROWS_WRITTEN], kind))


def _rows(name: str, beats: Array, kind: Kind) -> str:
    text, cell = io.StringIO(), as_text_cell(name)
    csv.writer(text, lineterminator="\n").writerows(
        (
            cell,
            f"{time_s:.4f}",
            f"{confidence:.3f}",
            "" if math.isnan(rr_ms) else f"{rr_ms:.1f}",
            BEAT_KINDS[int(index)] if kind is ECG else "",
        )
        for time_s, confidence, rr_ms, index in beats.tolist()
    )
    return text.getvalue()


def heart_channels(
    recording: Recording, options: DataOptions
) -> list[tuple[ChannelGroup, int, Kind]]:
    """Those that `--signal` means or, without it, that their names give away."""
    places = [(group, at) for group in recording.groups for at in range(len(group.names))]
    names = Names(recording.channels, recording.name, "channel")
    kinds = kinds_of(names, [group.units[at] for group, at in places], options.signal)
    found = [
        (*places[at], kind) for at, (kind, asked) in kinds.items() if asked or not options.signal
    ]
    if not found:
        raise UserError(
            f"no channel of {recording.name} is known to be an ECG or a PPG (it has "
            f"{listed(recording.channels)}); give --signal ecg, ppg or CHANNEL=KIND"
        )
    return found


def _rate_hz(group: ChannelGroup, recording: Recording) -> float:
    if not group.rate_hz and group.times_s[-1] <= group.times_s[0]:
        raise UserError(f"the clock of {recording.name} stands still; check --clock")
    return mean_rate_hz(group)


def _beats(group: ChannelGroup, column: int, rate_hz: float, kind: Kind) -> Array:
    """[beats, 4]: each one's time, confidence, interval and kind."""
    samples, stamped, places = _evenly_spaced(group, column, rate_hz)
    found = find_beats(samples, rate_hz, kind)
    times_s = np.interp(found.places, places, [group.times_s[row] for row in stamped])
    rr_ms = np.where(found.unbroken, 1000 * np.diff(times_s, prepend=np.nan), np.nan)
    return np.column_stack([times_s, found.confidences, rr_ms, found.kinds])


def _evenly_spaced(
    group: ChannelGroup, column: int, rate_hz: float
) -> tuple[Array | LazyRows, Array, Array]:
    """The samples with NaN in each gap; the rows whose stamps time them, and their places."""
    times_s, last = group.times_s, len(group.times_s) - 1
    stamped = np.append(np.arange(0, last, round(_STAMP_EVERY_S * rate_hz)), last)
    if group.rate_hz and abs((times_s[-1] - times_s[0]) * rate_hz - last) < 1:
        lead = LazyRows(last + 1, lambda start, stop: group.values[start:stop][:, column])
        return lead, stamped, stamped
    before_gap = np.flatnonzero(~usual_steps(times_s)[1])
    # The detector does not see across a long gap, so that need not be filled in full.
    gaps_s = np.minimum(times_s[before_gap + 1] - times_s[before_gap], OVERLAP_S)
    lost = np.round(gaps_s * rate_hz).astype(int) - 1
    stamped = np.unique(np.concatenate([stamped, before_gap, before_gap + 1]))
    places = stamped + np.append(0, np.cumsum(lost))[np.searchsorted(before_gap, stamped)]
    samples = group.values[:, column]
    holes = np.repeat(before_gap + 1, lost)
    filled = holes + np.arange(len(holes))

    def with_holes(start: int, stop: int) -> Array:
        first, last = filled.searchsorted([start, stop])
        own = samples[start - first : stop - last]
        return np.insert(own, holes[first:last] - (start - first), np.nan)

    return LazyRows(len(samples) + len(holes), with_holes), stamped, places
