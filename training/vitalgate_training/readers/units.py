"""Units of measurement: finding them in names, and converting between them."""

import re
import unicodedata

from vitalgate_edge.payloads.presets import STANDARD_GRAVITY

_MICRO = "u\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}"
_SYMBOL = (
    rf"(?:[pn{_MICRO}mcdk]?(?:v|g|s|m|l|a|t|w|j|n|hz|pa|ohms?|mol|eq|i?u|cal)|%|1|bpm|mmhg|db|rad"
    r"|lbs?|in|h|d|min|secs?|(?:milli|micro)?(?:second|volt)s?|days?|years?|counts?|beats"
    r"|deg(?:rees)? ?[cf]?|[°º] ?[cf]?)(?:\^?-?[23²³])?"
)
_UNIT = re.compile(rf"(?!1$){_SYMBOL}(?:[/*·.]\(?{_SYMBOL}\)?){{0,2}}", re.IGNORECASE)
_NAME_WITH_UNIT = re.compile(
    rf"(.+?)\s*(?:\[(.+)\]|\((.+)\)|[_ ]([m{_MICRO}]v))", re.IGNORECASE | re.DOTALL
)
_PREFIXES = {"k": 1e3, "": 1.0, "m": 1e-3, "u": 1e-6, "n": 1e-9}
_SIZES = {
    **{prefix + base: (base, size) for base in "vgs" for prefix, size in _PREFIXES.items()},
    "g/64": ("g", 1 / 64),
    "m/s2": ("g", 1 / STANDARD_GRAVITY),
    "min": ("s", 60.0),
    "h": ("s", 3600.0),
    "d": ("s", 86400.0),
}
_SPELLINGS = {
    "\N{GREEK SMALL LETTER MU}|micro": "u",
    "milli": "m",
    "volts?": "v",
    "sec(?:ond)?s?": "s",
    "deg(?:rees)?|°": "deg",
    "^(?:beats|1)/min$": "bpm",
    r"[ ()^]": "",
}


def is_unit(text: str) -> bool:
    return _UNIT.fullmatch(text.strip()) is not None


def unbracketed(cell: str) -> str:
    """`[m/(s^2)]` loses its outer brackets only."""
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("()", "[]") else cell


def split_name(name: str) -> tuple[str, str | None]:
    """`ecg [uV]` is ("ecg", "uV"), and `force (left)` has no unit."""
    if len(name) < 300 and (found := _NAME_WITH_UNIT.fullmatch(name)):
        unit = found[found.lastindex or 0].strip()
        # A lone capital marks a side or a site, as in `knee (L)`.
        if is_unit(unit) and not (found[3] and len(unit) == 1 and unit in "ADHLMNT"):
            return found[1], unit
    return name, None


def scale_between(unit: str | None, wanted: str | None) -> float | None:
    """What brings values to the wanted unit, as from uV to mV; None if nothing does."""
    if not unit or not wanted or _key(unit) == _key(wanted):
        return 1.0
    given, needed = _SIZES.get(_key(unit)), _SIZES.get(_key(wanted))
    return given[1] / needed[1] if given and needed and given[0] == needed[0] else None


def _key(unit: str) -> str:
    key = unicodedata.normalize("NFKC", unit).casefold()
    for spelling, plain in _SPELLINGS.items():
        key = re.sub(spelling, plain, key)
    return key
