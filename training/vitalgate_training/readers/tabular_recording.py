"""Recordings kept as a table: a row for each sample, a column for each channel."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tell
from vitalgate_training.readers import clock
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.recording import (
    UNNAMED_CHANNEL,
    ChannelGroup,
    Episodes,
    Recording,
    Request,
)
from vitalgate_training.readers.table import Table, Texts
from vitalgate_training.readers.tables import Roles

_MAX_RATE_ERROR = 0.3


def split_recordings(table: Table, name: str, request: Request) -> Iterator[Recording]:
    """One recording, or one for each value of the `subject` and `recording` columns."""
    options = request.options
    roles = Roles(table, options, optional=request.indexed)
    clock_column, part_column = clock.find_clock(table, options), table.names.find("recording")
    names, default = table.names, roles.others(clock_column, part_column)
    if [names[column] for column in default] == ["column_1"]:
        names = names.renamed([f"column_1={UNNAMED_CHANNEL}"]).renamed(options.rename)
    columns = [column for column in request.pick(names, default) if column in default]
    if not (request.channels or options.columns):
        columns = _without_notes(table, columns)
    if len(columns) < max(1, len(request.channels)):
        raise UserError(
            f"{table.source}: a channel is missing, or is taken for the clock, label or subject; "
            "check --clock, --channels and --ignore"
        )
    values = np.stack([table.numbers(column) for column in columns], 1, dtype=np.float32)
    interval = _interval(table, names, request, clock_column)
    times_s = None if clock_column is None else clock.read_clock(table, clock_column, options)
    labels, subjects = roles.labels(), roles.subjects()
    parts = None if part_column is None else table.texts(part_column)
    channels = tuple(names[column] for column in columns)
    units = tuple(table.units.get(column) for column in columns)

    pieces = _rows_by(len(table), subjects, parts)
    for rows in pieces:
        rate_hz = request.rate_hz
        if interval is not None:
            times = np.cumsum(interval[rows])
        elif times_s is not None and clock_column is not None:
            rows = rows[clock.time_order(table.taking(rows), clock_column, times_s[rows])]
            times = times_s[rows]
            _check_rate(times, rate_hz, table.source)
        else:
            rate_hz = rate_hz or options.rate or _assumed_rate(table, request)
            times = np.arange(len(rows)) / rate_hz
        subject, part = (_text_at(texts, rows[0]) for texts in (subjects, parts))
        yield Recording(
            "-".join(filter(None, (name, subject, part))) if len(pieces) > 1 else name,
            [ChannelGroup(channels, units, times, values[rows], rate_hz)],
            subject,
            None if labels is None else _episodes(times, labels.names, labels.codes[rows]),
        )


def row_windows(table: Table, request: Request) -> tuple[str, Array]:
    """For `--window row`: the channel's name, and float32 [rows, 1, samples]."""
    names = Names([UNNAMED_CHANNEL], table.source).renamed(request.options.rename)
    columns = Roles(table, request.options).features()
    if len(columns) < 2:
        raise UserError(f"--window row needs a column for each sample, and {table.source} has one")
    return names[0], table.matrix(columns)[:, None]


def rows_as_recordings(table: Table, request: Request) -> Iterator[Recording]:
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


def _without_notes(table: Table, columns: list[int]) -> list[int]:
    """A column of words alone is no channel."""

    def is_text(column: int) -> bool:
        values, words = table.parse(column)
        return words is not None and bool(np.isnan(values).all())

    if notes := list(filter(is_text, columns)):
        tell(f"{table.source}: left out the text in {listed([table.names[at] for at in notes])}")
    return [column for column in columns if column not in notes]


def _interval(
    table: Table, names: Names, request: Request, clock_column: int | None
) -> Array | None:
    """Each row's time since the one before, in seconds, where a column is to supply that."""
    if request.options.intervals is not None:
        column = names.one(request.options.intervals, "--intervals")
        unit_s = clock.unit_s(table, column, request.options)
    elif request.intervals is not None and clock_column is None:
        column, unit_s = names.one(request.intervals[0], "--rename"), request.intervals[1]
    else:
        return None
    if unit_s is None:
        raise UserError(f"give the unit of {names[column]!r} with --clock-unit")
    steps_s: Array = table.numbers(column) * unit_s
    if (bad := ~(steps_s >= 0)).any():
        raise table.fault(int(bad.argmax()), column, "is not a time since the previous event")
    return steps_s


def _assumed_rate(table: Table, request: Request) -> float:
    if request.model_rate_hz is None:
        raise UserError(
            f"{table.source} has no `time` column; name its clock with --clock, give its rate "
            "with --rate, or name a column of intervals with --intervals"
        )
    tell(f"{table.source} has no clock; taking it as {request.model_rate_hz:g} Hz (see --rate)")
    return request.model_rate_hz


def _check_rate(times_s: Array, rate_hz: float | None, source: str) -> None:
    if rate_hz and len(times_s) > 32:
        lasts_s = float(np.median(times_s[32:] - times_s[:-32]))
        if abs(lasts_s * rate_hz / 32 - 1) > _MAX_RATE_ERROR:
            raise UserError(
                f"{source}: the index says {rate_hz:g} Hz, and the clock steps by "
                f"{lasts_s / 32:.3g} s; correct `rate_hz`, or give --clock-unit"
            )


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
