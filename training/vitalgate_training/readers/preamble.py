"""What a device states in the lines above its table."""

import re
from dataclasses import dataclass

from vitalgate_training.readers.units import is_unit

_NUMBER = r"(?<![\d.])(\d+(?:[.,]\d+)?)"
_NAMED_RATE = re.compile(
    rf"(?:sampl\w*[ _]?(?:rate|freq\w*)|\bfs|\bsrate)\W*(?:hz\W*)?{_NUMBER} ?(k(?=hz))?", re.I
)
_ANY_RATE = re.compile(rf"{_NUMBER}\s?(k?)(?:hz|hertz)\b", re.I)
_OTHER_FREQUENCY = re.compile(r"filter|pass|notch|band|cut|mains|line|stim|[hl]pf|\d ?-$", re.I)
_EPOCH = re.compile(r"epoch (?:period|length)\D*(\d+):(\d\d):(\d\d)", re.I)
_DATE_FORMAT = re.compile(r"\b([dmy])+[./-]([dmy])+[./-]([dmy])+(?![a-z])", re.I)
_FACT = re.compile(r'[#% "]*([^\W\d]+)"?\s*[,;:=\t]=?\s*"?([^,;\t"]+)[",;\t ]*')
_START = re.compile(
    r"^start (date|time)\W+([\d./:-]+(?: [ap]m)?(?: (?:UTC|GMT)?[+-][\d:]+| (?-i:[A-Z]{1,4}T)\b)?)",
    re.I | re.M,
)
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Preamble:
    rate_hz: float | None = None
    unit: str | None = None
    """The unit of every channel that has none of its own."""
    date_order: str | None = None
    start: str | None = None
    """The date and time of the first sample, as written."""


def read_preamble(text: str) -> Preamble:
    lines = [line[:_LONGEST_LINE] for line in text.splitlines()]
    text = "\n".join(lines)
    start = {word.lower(): value for word, value in _START.findall(text)}
    return Preamble(
        _rate_hz(lines, text),
        next(filter(None, map(stated_unit, lines)), None),
        order_in_format(text),
        f"{start['date']} {start['time']}" if len(start) == 2 else None,
    )


def stated_unit(line: str) -> str | None:
    """Of a line such as `Unit,µV`. In another language, only volts are unmistakable."""
    if (fact := _FACT.fullmatch(line)) and is_unit(unit := fact[2].strip()):
        return unit if fact[1].lower() in ("unit", "units") or unit[1:] == "V" else None
    return None


def order_in_format(text: str) -> str | None:
    """`M/d/yyyy` is "mdy"."""
    order = "".join(found.groups()).lower() if (found := _DATE_FORMAT.search(text)) else None
    return order if order in ("dmy", "mdy", "ymd") else None


def _rate_hz(lines: list[str], text: str) -> float | None:
    # Counts for each epoch come at the epoch's pace, whatever the sensor's rate was.
    if (epoch := _EPOCH.search(text)) and any(map(int, epoch.groups())):
        return 1 / (3600 * int(epoch[1]) + 60 * int(epoch[2]) + int(epoch[3]))
    found = list(_NAMED_RATE.finditer(text)) or [
        rate
        for line in lines
        for rate in _ANY_RATE.finditer(line)
        if not _OTHER_FREQUENCY.search(line[: rate.start()])
    ]
    rates_hz = {float(rate[1].replace(",", ".")) * (1000 if rate[2] else 1) for rate in found}
    return rates_hz.pop() or None if len(rates_hz) == 1 else None
