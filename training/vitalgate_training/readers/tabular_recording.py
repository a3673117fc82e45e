"""Recordings kept as a table: a row for each sample, a column for each channel."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers import clock
from vitalgate_training.readers.categories import Texts
from vitalgate_training.readers.conventions import drop_oximeter_marks, interval_unit
from vitalgate_training.readers.dates import read_time
from vitalgate_training.readers.names import Names, listed, name_words
from vitalgate_training.readers.options import SECONDS_IN
from vitalgate_training.readers.recording import (
    UNNAMED_CHANNEL,
    ChannelGroup,
    Episodes,
    ReadRequest,
    Recording,
)
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.time_columns import (
    date_beside,
    find_clock,
    holds_text_times,
    split_unit,
    stated_unit_s,
    time_columns,
)

_COUNTER_NAME = re.compile(r"\b(?:index|idx|sample|counter|packet|seq|row|frame)\b|^column 1$")
_MEASURED = re.compile(r"[+-]?\d+(?:[.,]\d+\D{0,8}|;)")
# A step this much longer than the usual one has room for a lost sample.
_HOLE_STEPS = 1.5
_STEPS_AVERAGED = 32


def split_recordings(table: Table, name: str, request: ReadRequest) -> Iterator[Recording]:
    """One recording, or one for each value of the `subject` and `recording` columns."""
    options = request.options
    roles = Roles(table, options, optional=request.indexed)
    clock_column = clock_of(table, request)
    part_column = table.names.find("recording")
    day = None if clock_column is None else date_beside(table, clock_column, options)
    channels, values = _channels(table, request, roles.others(clock_column, day, part_column))
    drop_oximeter_marks(list(channels.values()), values, table.source)
    table = _with_interval_unit(table, channels, values, request)
    units = tuple(table.units.get(column, table.preamble.unit) for column in channels)
    labels, subjects = roles.labels(), roles.subjects
    traits = roles.traits(optional=True)
    parts = None if part_column is None else table.texts(part_column)
    pieces = _rows_by(len(table), subjects, parts)
    intervals_s = _intervals_s(table, channels, request, clock_column)
    stated_hz = request.rate_hz or table.preamble.rate_hz or options.rate
    start = table.preamble.start if clock_column is None else None
    zero_s = read_time(start, table.preamble.date_order, options.zone) if start else None
    if intervals_s is None and clock_column is not None:
        expected_hz = stated_hz or request.model_rate_hz
        stamps_s = clock.read_clock(table, clock_column, options, expected_hz, max(pieces, key=len))
    group_of = partial(ChannelGroup, tuple(channels.values()), units)
    for rows in pieces:
        if intervals_s is not None:
            times_s = np.cumsum(intervals_s[rows])
            groups = [group_of(times_s, values[rows])]
        elif clock_column is None:
            rate_hz = stated_hz or _assumed_rate(table, request)
            times_s = np.arange(len(rows)) / rate_hz
            groups = [group_of(times_s, values[rows], rate_hz)]
        else:
            order, times_s = clock.in_order(table.taking(rows), clock_column, stamps_s[rows])
            rows = rows[order]
            groups = _by_pace(group_of(times_s, values[rows]), table.source)
            groups = _with_stated_rate(groups, request, table)
        subject, part = (_text_at(texts, rows[0]) for texts in (subjects, parts))
        yield Recording(
            "-".join(filter(None, (name, subject, part))) if len(pieces) > 1 else name,
            groups,
            subject,
            None if labels is None else _episodes(times_s, labels.names, labels.codes[rows]),
            zero_s=zero_s,
            traits=() if traits is None else traits[rows[0]].tolist(),
        )


def clock_of(table: Table, request: ReadRequest) -> int | None:
    """A column that a model reads is no clock, unless the user says so."""
    column = find_clock(table, request.options)
    is_input = column in map(table.names.find, request.channels)
    return None if is_input and request.options.clock is None else column


def row_windows(table: Table, request: ReadRequest) -> tuple[str, Array]:
    """For `--window row`: the channel's name, and float32 [rows, 1, samples]."""
    names = Names([UNNAMED_CHANNEL], table.source).renamed(request.options.rename)
    columns = Roles(table, request.options).features()
    if len(columns) < 2:
        raise UserError(f"--window row needs a column for each sample, and {table.source} has one")
    return names[0], table.matrix(columns)[:, None]


def rows_as_recordings(table: Table, request: ReadRequest) -> Iterator[Recording]:
    """Each row as a recording of its own."""
    if (rate_hz := request.options.rate) is None:
        raise UserError("--window row needs --rate, the samples a second")
    channel, x = row_windows(table, request)
    times_s = np.arange(x.shape[2]) / rate_hz
    group = ChannelGroup((channel,), (None,), times_s, x[0].T, rate_hz)
    for row, window in enumerate(x):
        yield Recording(row_name(row), [replace(group, values=window.T)])


def row_name(row: int) -> str:
    return f"row-{row + 1}"


def _channels(table: Table, request: ReadRequest, free: list[int]) -> tuple[dict[int, str], Array]:
    """Each channel's column and name, and float32 [rows, channels]. `free` have no other role."""
    parse = cache(table.parse)

    def usual() -> list[int]:
        ignored = table.names.select(request.options.ignore, "--ignore")
        clocks, causes = time_columns(table), defaultdict(list)
        for column in (column for column in free if column not in ignored):
            cause = "times" if column in clocks else _why_no_signal(table, column, *parse(column))
            causes[cause].append(column)
        for cause in filter(None, causes):
            names = listed([table.names[column] for column in causes[cause]])
            tally(table.source, f"left out the columns that hold {cause}: {names}")
        return causes[None]

    names = table.names
    numbered = [at for at in free if not holds_text_times(table, at)] if len(free) < 3 else []
    if len(numbered) == 1 and re.fullmatch(r"column_\d", names[numbered[0]]):
        names = names.renamed([f"{names[numbered[0]]}={UNNAMED_CHANNEL}", *request.options.rename])
    channels = {at: name for at, name in request.pick(names, usual).items() if at in free}
    if len(channels) < max(1, len(request.channels)):
        raise UserError(
            f"{table.source}: a channel is missing, or is taken for the clock, label or subject; "
            "check --clock, --channels and --ignore"
        )
    values = np.empty((len(table), len(channels)), np.float32)
    for place, column in enumerate(channels):
        values[:, place] = table.checked(column, *parse(column))
    return channels, values


def _why_no_signal(table: Table, column: int, values: Array, words: Array | None) -> str | None:
    """What a column holds instead, if it is no channel."""
    if np.isnan(values).all():
        # Such as `1,234` or `0.7 g`: a channel all the same, and reading it says what is wrong.
        word = "" if words is None else table.cell(int(words.argmax()), column)
        return None if _MEASURED.fullmatch(word) else "no number"
    if _COUNTER_NAME.search(name_words(table.names[column])) and len(values) > 10:
        return "a count of the rows" if np.mean(np.diff(values) == 1) > 0.9 else None
    return None


def _by_pace(whole: ChannelGroup, source: str) -> list[ChannelGroup]:
    """An empty cell is a lost sample, unless its row is another sensor's, or a note."""
    present = ~np.isnan(whole.values)
    if present.all():
        return [whole]
    paces: dict[bytes, list[int]] = defaultdict(list)
    for column, rows in enumerate(present.T):
        own = _has_its_own_pace(whole.times_s, rows)
        paces[(rows if own else np.ones_like(rows)).tobytes()].append(column)
    masks = [np.frombuffer(rows, bool) for rows in paces]
    if unused := np.count_nonzero(~np.any(masks, axis=0)):
        tally(source, "left out {count} rows that hold no sample", int(unused))
    return [
        ChannelGroup(
            tuple(whole.names[column] for column in columns),
            tuple(whole.units[column] for column in columns),
            whole.times_s[rows],
            whole.values[rows][:, columns],
        )
        for rows, columns in zip(masks, paces.values(), strict=True)
    ]


def _has_its_own_pace(times_s: Array, present: Array) -> bool:
    """Whether most rows that lack a channel lie between two successive samples of it."""
    own_s = times_s[present]
    if len(own_s) < 3 or present.all():
        return False
    usual_s = clock.step_over_s(own_s, min(_STEPS_AVERAGED, len(own_s) // 2))
    around_s = np.diff(own_s, prepend=-np.inf, append=np.inf)[np.cumsum(present)[~present]]
    return bool(np.mean(around_s < _HOLE_STEPS * usual_s) > 0.6)


def _with_stated_rate(
    groups: list[ChannelGroup], request: ReadRequest, table: Table
) -> list[ChannelGroup]:
    """A stated rate is the fastest channel's, and must agree with the clock."""
    if not (rate_hz := request.rate_hz or table.preamble.rate_hz):
        return groups
    fastest = max(groups, key=lambda group: len(group.times_s))
    if clock.keeps_rate(fastest.times_s, rate_hz):
        return [replace(g, rate_hz=rate_hz) if g is fastest else g for g in groups]
    if request.rate_hz:
        raise UserError(
            f"{table.source}: the index says {rate_hz:g} Hz, and the clock does not; "
            "correct `rate_hz`, or give --clock-unit"
        )
    tally(table.source, f"followed the clock, and not the stated {rate_hz:g} Hz")
    return groups


def _with_interval_unit(
    table: Table, channels: dict[int, str], values: Array, request: ReadRequest
) -> Table:
    """Where a model takes intervals, a bare column's name or size shows if it has another unit."""
    name, wanted_s = request.intervals or ("", 0)
    for place, (column, own) in enumerate(channels.items()):
        if own == name and column not in table.units and not table.preamble.unit:
            unit = split_unit(table.names[column])[1] or interval_unit(values[:, place])
            if unit and SECONDS_IN[unit] != wanted_s:
                tally(table.source, f"took the intervals to be in {unit}")
                return replace(table, units=table.units | {column: unit})
    return table


def _intervals_s(
    table: Table, channels: dict[int, str], request: ReadRequest, clock_column: int | None
) -> Array | None:
    """Each row's time since the one before, in seconds, where a column is to supply that."""
    if request.options.intervals is not None:
        names = Names([channels.get(*pair) for pair in enumerate(table.names.all)], table.source)
        names = table.names if table.names.matching(request.options.intervals) else names
        column = names.one(request.options.intervals, "--intervals")
        unit_s = stated_unit_s(table, column, request.options)
    elif request.intervals is not None and clock_column is None:
        column = next(at for at, name in channels.items() if name == request.intervals[0])
        unit_s = stated_unit_s(table, column, request.options) or request.intervals[1]
    else:
        return None
    if unit_s is None:
        raise UserError(f"give the unit of {table.names[column]!r} with --clock-unit")
    steps_s: Array = table.numbers(column) * unit_s
    if (bad := ~(steps_s >= 0)).any():
        raise table.fault(int(bad.argmax()), column, "is not a time since the previous event")
    return steps_s


def _assumed_rate(table: Table, request: ReadRequest) -> float:
    if request.model_rate_hz is None or not request.is_own_model:
        raise UserError(
            f"{table.source} has no `time` column; name its clock with --clock, give its rate "
            "with --rate, or name a column of intervals with --intervals"
        )
    tally(table.source, f"there is no clock; taking {request.model_rate_hz:g} Hz (see --rate)")
    return request.model_rate_hz


def _rows_by(count: int, *keys: Texts | None) -> list[Array]:
    """The rows that share each combination of keys, in the file's order."""
    combined = np.zeros(count, np.int64)
    for key in keys:
        if key is not None:
            combined = combined * (len(key.names) + 1) + key.codes + 1
    order = np.argsort(combined, kind="stable")
    pieces = np.split(order, np.flatnonzero(np.diff(combined[order])) + 1)
    return sorted(pieces, key=lambda rows: int(rows[0]))


def _text_at(texts: Texts | None, row: int) -> str | None:
    return None if texts is None or texts.codes[row] < 0 else texts.names[texts.codes[row]]


def _episodes(times_s: Array, names: tuple[str, ...], codes: Array) -> Episodes:
    changes = np.flatnonzero(np.diff(codes, prepend=-2))
    return Episodes(times_s[changes], Texts(names, codes[changes]))
