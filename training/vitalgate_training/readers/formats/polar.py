"""Polar's own HRM files, and the files that the Polar Recorder app saves."""

import re
from collections import defaultdict
from typing import Annotated

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Struct

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.readers.dates import read_time
from vitalgate_training.readers.table import Table, strings, table_of

# Two values of an HRM file's `Interval` are no number of seconds.
_BEAT_BY_BEAT, _LAPS_ONLY = "238", "204"
_UNITS = {"rr_ms": "ms", "heart_rate_bpm": "bpm", "ecg": "uV"} | {f"acc_{a}": "mg" for a in "xyz"}
_SIGNALS = {"ECG": {"ecg": "voltage"}, "ACC": {f"acc_{axis}": axis for axis in "xyz"}}

Columns = dict[str, Array]


def is_hrm(text: str) -> bool:
    return text[:100].lstrip().startswith("[Params]")


def parse_hrm(text: str, source: str) -> Table:
    """Its heartbeats, or its heart rate. Further columns, such as speed, are left out."""
    head, _, rest = text.partition("[HRData]")
    stated = {key: value.strip() for key, value in re.findall(r"(?m)^ *(\w+) *=(.*)", head)}
    interval = stated.get("Interval", "")
    if not re.fullmatch(r"[1-9]\d{0,3}", interval) or interval == _LAPS_ONLY or not rest:
        raise UserError(f"{source} is a Polar HRM file with no `Interval` or no [HRData] to read")
    lines = [line.split()[:1] for line in rest.partition("[")[0].split("\n")]
    numbers = head.count("\n") + 1 + np.flatnonzero([*map(len, lines)])
    cells = [strings(line[0] for line in lines if line)]
    values = table_of(source, ["HRData"], cells, place=lambda at: f"line {numbers[at]}").numbers(0)
    day = re.sub(r"(\d{4})(\d\d)(\d\d)", r"\1-\2-\3", stated.get("Date", ""))
    start_s = read_time(f"{day} {stated.get('StartTime', '')}", "ymd", None) or 0
    name = "rr_ms" if interval == _BEAT_BY_BEAT else "heart_rate_bpm"
    steps_s = (
        np.nan_to_num(values) / 1000 if name == "rr_ms" else np.full(len(values), int(interval))
    )
    columns = {"time": start_s + steps_s.cumsum(), name: np.where(values > 0, values, np.nan)}
    return _as_table(columns, source)


class _Sample(Struct, rename="camel", gc=False):
    time_stamp: Annotated[int, Meta(ge=0, le=2**63 - 1)] = -1
    voltage: float = np.nan
    x: float = np.nan
    y: float = np.nan
    z: float = np.nan
    hr: float = np.nan
    rrs_ms: tuple[float, ...] = ()
    contact_status: bool = True
    contact_status_supported: bool = False


class _Message(Struct, rename="camel"):
    phone_timestamp: float
    device_id: str
    data_type: str
    data: list[_Sample]


def is_recorder(text: str) -> bool:
    start = text[:100_000]
    return start.lstrip()[:1] in "{[" and all(
        f'"{key}"' in start for key in ("phoneTimestamp", "dataType", "data")
    )


def parse_recorder(text: str, source: str) -> Table:
    """A message on each line. The file has one kind of data, of one strap or of several."""
    kinds, straps = set(), defaultdict(list)
    decoder = msgspec.json.Decoder(_Message)
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip() and (message := decoder.decode(line)).data:
                kinds.add(message.data_type)
                straps[message.device_id].append(message)
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{source}, line {number}: not a Polar Recorder message: {error}"
            ) from None
    if len(kinds) != 1 or (kind := min(kinds)) not in (*_SIGNALS, "HR"):
        raise UserError(
            f"{source} has Polar Recorder's {' and '.join(sorted(kinds)) or 'empty messages'}; "
            "vitalgate reads a file of ECG, of ACC or of HR"
        )
    parts = [_beats(own) if kind == "HR" else _samples(own, source) for own in straps.values()]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if len(parts) > 1:
        columns["recording"] = np.repeat(list(straps), [len(part["time"]) for part in parts])
    return _as_table({n: c for n, c in columns.items() if n != "rr_ms" or (c > 0).any()}, source)


def _samples(messages: list[_Message], source: str) -> Columns:
    """A strap's clock is often never set, so it gives only the spacing, and the phone the time."""
    samples = [sample for message in messages for sample in message.data]
    stamps_ns = np.array([sample.time_stamp for sample in samples], np.int64)
    if (stamps_ns < 0).any():
        raise UserError(f"{source}: a sample has no `timeStamp`")
    since_s = (stamps_ns - stamps_ns[0]) / 1e9
    lasts = np.cumsum([len(message.data) for message in messages]) - 1
    heard_s = np.array([message.phone_timestamp for message in messages]) / 1000
    keys = _SIGNALS[messages[0].data_type]
    values = {name: np.array([getattr(s, key) for s in samples]) for name, key in keys.items()}
    return {"time": since_s + (heard_s - since_s[lasts]).min(), **values}


def _beats(messages: list[_Message]) -> Columns:
    """A message comes with its last beat. Where the sensor gives no intervals, it is one row."""
    readings = [
        (message.phone_timestamp, sample)
        for message in messages
        for sample in message.data
        if sample.contact_status or not sample.contact_status_supported
    ]
    has_beats = any(sample.rrs_ms for _, sample in readings)
    rows = [
        (heard_ms - sum(sample.rrs_ms[beat + 1 :]), rr_ms, sample.hr or np.nan)
        for heard_ms, sample in readings
        for beat, rr_ms in enumerate(sample.rrs_ms if has_beats else [np.nan])
    ]
    times_ms, rr_ms, rates_bpm = np.reshape(rows, (-1, 3)).T
    times_s = np.maximum.accumulate(times_ms) / 1000
    return {"time": times_s, "rr_ms": rr_ms, "heart_rate_bpm": rates_bpm}


def _as_table(columns: Columns, source: str) -> Table:
    cells = [*map(pa.array, columns.values())]
    units = {at: _UNITS[name] for at, name in enumerate(columns) if name in _UNITS}
    return table_of(source, list(columns), cells, "sample", units=units)
