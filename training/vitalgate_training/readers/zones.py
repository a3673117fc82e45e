"""Time zones as they are written after a time: an offset from UTC, or an abbreviation."""

import re

# By hours ahead of UTC. CST, IST, AST and GST are left out: each names several populous zones.
_NAMES = {
    -10: "HST",
    -9: "AKST",
    -8: "PST AKDT",
    -7: "MST PDT",
    -6: "MDT",
    -5: "EST CDT",
    -4: "EDT",
    -3.5: "NST",
    -3: "ADT BRT ART",
    -2.5: "NDT",
    0: "Z UT UTC GMT WET",
    1: "CET MET MEZ WEST BST WAT",
    2: "CEST MEST MESZ EET SAST CAT",
    3: "EEST MSK EAT IDT TRT",
    5: "PKT",
    7: "WIB ICT",
    8: "HKT SGT AWST",
    9: "JST KST",
    9.5: "ACST",
    10: "AEST",
    10.5: "ACDT",
    11: "AEDT",
    12: "NZST",
    13: "NZDT",
}
_HOURS = {name: hours for hours, names in _NAMES.items() for name in names.split()}
_OFFSET = re.compile(r"(?<!\S)(?:UTC|GMT)?([+-])(\d\d?):?(\d\d)?(?!\S)(?: \(.*\))?")
_ABBREVIATION = re.compile(
    rf"(?<!\S)\(?((?i:{'|'.join(_HOURS)})|(?!OCT|SEPT|SAT)[A-Z]{{1,4}}T)\)?(?!\S)"
    r"(?: \(.*\))?"
)


class UnclearZone(ValueError):
    """Its argument is an abbreviation that is unknown, or has several meanings."""


def offset_s(text: str) -> float | None:
    """The seconds ahead of UTC of an offset in the text, such as `UTC+5:30`."""
    if not (offset := _OFFSET.search(text)):
        return None
    return int(f"{offset[1]}1") * (3600.0 * int(offset[2]) + 60 * int(offset[3] or 0))


def without_zone(text: str, unclear_as: str | None) -> tuple[str, float]:
    """The rest of the text, and its zone's seconds ahead of UTC. An offset outranks a name."""
    zone_s, rest = offset_s(text), _OFFSET.sub("", text)
    if zone_s is None and (name := _ABBREVIATION.search(rest)):
        hours = _HOURS.get(name[1].upper())
        zone_s = offset_s(unclear_as or "") if hours is None else 3600 * hours
        if zone_s is None:
            raise UnclearZone(name[1])
    return _ABBREVIATION.sub("", rest), zone_s or 0.0
