"""An Empatica E4 export: a file for each sensor, which starts with its time and its rate."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.dates import looks_like_time, read_time
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.numbers import is_number, parse_number
from vitalgate_training.readers.recording import (
    ChannelGroup,
    EvenChannel,
    ReadRequest,
    Recording,
    group_channels,
)
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.text import read_text

# Each file's channels, and their unit.
_SENSORS = {
    "ACC": (("acc_x", "acc_y", "acc_z"), "g/64"),
    "BVP": (("bvp",), None),
    "EDA": (("eda",), "uS"),
    "HR": (("hr",), "bpm"),
    "TEMP": (("temp",), "degC"),
    "IBI": (("ibi",), "s"),
}


_MOST_TITLE_LINES = 4


class _Start(NamedTuple):
    time_s: float
    line: int


def sensor_files(path: Path) -> list[Path]:
    """The E4 files that a path names: those in a folder, or itself."""
    candidates = [path / f"{sensor}.csv" for sensor in _SENSORS] if path.is_dir() else [path]
    return [file for file in candidates if file.stem in _SENSORS and _start_of(file)]


def _start_of(file: Path) -> _Start | None:
    """The first row, below any title, has the start time once for each column."""
    if not file.is_file():
        return None
    with file.open(encoding="utf-8-sig", errors="replace") as lines:
        for line in range(1, _MOST_TITLE_LINES + 2):
            first, *others = (cell.strip('" \n') for cell in lines.readline(200).split(","))
            start_s = read_time(first) if looks_like_time(first) else parse_number(first, ".")
            if start_s and start_s > 1e9 and set(others) <= {first, "IBI", ""}:
                return _Start(start_s, line)
            if any(others) or is_number(first):
                break
    return None


def read_empatica(path: Path, name: str, request: ReadRequest) -> Recording:
    """Heartbeat intervals are events, so beside the other sensors they are read only if picked."""
    files = sensor_files(path)
    places = [(file, column) for file in files for column in range(len(_SENSORS[file.stem][0]))]
    names = Names([_SENSORS[f.stem][0][column] for f, column in places], str(path), "channel")
    names = names.renamed(request.options.rename)
    even = [index for index, (file, _) in enumerate(places) if file.stem != "IBI"]
    picked = request.pick(names, lambda: even or range(len(places)))
    tables = {file: _read_sensor(file) for file in {places[index][0] for index in picked}}

    channels, events = [], []
    for index, channel in picked.items():
        file, column = places[index]
        (table, start_s), unit = tables[file], _SENSORS[file.stem][1]
        values = table.numbers(column)
        if file.stem == "IBI":
            order = np.argsort(values, kind="stable")
            intervals = table.matrix([1])[order]
            events.append(ChannelGroup((channel,), (unit,), start_s + values[order], intervals))
        elif values[0] > 0:
            channels.append(EvenChannel(channel, unit, float(values[0]), values[1:], start_s))
        else:
            raise table.fault(0, column, "is not a rate")
    return Recording(name, [*group_channels(channels), *events])


def _read_sensor(file: Path) -> tuple[Table, float]:
    """The rows after the start time, and that time."""
    start = _start_of(file)
    assert start is not None
    # Empty lines in place of those above keep the line numbers of errors true.
    text = "\n" * start.line + read_text(file).split("\n", start.line)[-1]
    table = parse_delimited(text, str(file), separator=",")
    if len(table.names) != (expected := len(_SENSORS[file.stem][0]) + (file.stem == "IBI")):
        raise UserError(f"{file} has {len(table.names)} columns, and an E4 writes {expected}")
    return table, start.time_s
