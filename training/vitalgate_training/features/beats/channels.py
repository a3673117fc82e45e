"""Tell which channels hold heartbeats, from `--signal` or from their names and units."""

import re
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.console import tell
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.beats.kinds import ECG, KINDS, PPG, Kind
from vitalgate_training.readers.clock import FASTEST_SENSOR_HZ
from vitalgate_training.readers.names import Names, listed, name_key

_NONE = "none"
# A shorter window holds too few beats to show a rhythm.
_SHORTEST_WINDOW_S = 5
_NAMES = {
    ECG: re.compile(r"\b(e[ck]g|ml ?i{1,3}|lead (i{1,3}|[123])|av[rlf])\b"),
    PPG: re.compile(r"\b(ppg|bvp|pleth|plethysmogram)\b"),
}
# Other things go by these names too, but seldom in volts.
_LEADS = re.compile(r"i{1,3}|(mcl|v) ?[1-6]?")
_VOLTS = re.compile("[mu\N{GREEK SMALL LETTER MU}]v")
_DERIVED = re.compile(r"\b(hr|bpm|rate|rr|ibi|quality|sqi|status|peaks?|resp)\b")
_HEARTBEAT_INTERVALS = re.compile(r"\b(rri?|ibi|nni?|ppi?|beat|heartbeat)s?\b")


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d]+|\d+", name_key(name)))


def _usual_kind(name: str, unit: str | None) -> Kind | None:
    words = _words(name)
    if _LEADS.fullmatch(words) and _VOLTS.fullmatch(name_key(unit or "")):
        return ECG
    named = (kind for kind, names in _NAMES.items() if names.search(words))
    return None if _DERIVED.search(words) else next(named, None)


def holds_heartbeat_intervals(channel: Input) -> bool:
    """As `rr_ms` does, and a stride's duration does not."""
    return bool(channel.interval_s and _HEARTBEAT_INTERVALS.search(_words(channel.name)))


def kinds_of(
    names: Names, units: Sequence[str | None], settings: Sequence[str]
) -> dict[int, tuple[Kind, bool]]:
    """For each channel with heartbeats, by position: its kind, and whether `--signal` said so.

    A bare kind goes to the channels whose names suggest it or, if there are none, to every
    channel whose name suggests nothing else.
    """
    usual = [_usual_kind(name, unit) for name, unit in zip(names.all, units, strict=True)]
    found = {at: (kind, False) for at, kind in enumerate(usual) if kind}
    for setting in sorted(settings, key=lambda setting: "=" in setting):
        pattern, _, word = (part.strip() for part in setting.rpartition("="))
        if (kind := KINDS.get(word.lower())) is None and word.lower() != _NONE:
            raise UserError(f"--signal takes ecg, ppg, none or CHANNEL=KIND, not {setting!r}")
        if pattern:
            chosen = names.select([pattern], "--signal")
        else:
            like = [[at for at, each in enumerate(usual) if each is k] for k in (kind, None)]
            chosen = (kind and (like[0] or like[1])) or list(range(len(usual)))
        for at in chosen:
            found.pop(at, None)
            if kind:
                found[at] = kind, True
    return dict(sorted(found.items()))


def why_unfit(kind: Kind, rate_hz: float) -> str | None:
    if rate_hz > FASTEST_SENSOR_HZ:
        return f"{kind.name.upper()} may have at most {FASTEST_SENSOR_HZ:,} Hz, not {rate_hz:,.0f}"
    # A device's clock may run a little slow.
    if rate_hz >= 0.98 * kind.lowest_rate_hz:
        return None
    return f"{kind.name.upper()} needs at least {kind.lowest_rate_hz:g} Hz, not {rate_hz:.4g}"


def with_signals(dataset: Dataset, settings: Sequence[str]) -> Dataset:
    """The dataset with each heart channel marked, so that its model will find beats in it."""
    window, inputs = dataset.window, list(dataset.inputs)
    if window is None or window.events:
        if any(setting.lower() != _NONE for setting in settings):
            raise UserError("--signal is for waveforms cut with --window, not records or events")
        return dataset
    if not settings and any(channel.signal for channel in inputs):
        return dataset
    names = Names([channel.name for channel in inputs], "the data", "channel")
    kinds = kinds_of(names, [channel.unit for channel in inputs], settings)
    for at, (kind, asked) in list(kinds.items()):
        if obstacle := _obstacle(kind, inputs[at], window):
            if asked:
                raise UserError(f"beats cannot be found in {names[at]!r}: {obstacle}")
            tell(f"looking for no beats in {names[at]!r}: {obstacle}")
            del kinds[at]
    for kind in KINDS.values():
        if own := [names[at] for at, (each, _) in kinds.items() if each is kind]:
            tell(f"taking {listed(own)} as {kind.name.upper()}, to find beats in (see --signal)")
    marked = (
        msgspec.structs.replace(channel, signal=kinds[at][0].name if at in kinds else None)
        for at, channel in enumerate(inputs)
    )
    return replace(dataset, inputs=tuple(marked))


def _obstacle(kind: Kind, channel: Input, window: Window) -> str | None:
    if window.length_s < 0.98 * _SHORTEST_WINDOW_S:
        return f"the window must last at least {_SHORTEST_WINDOW_S} s"
    return why_unfit(kind, channel.rate_hz or window.rate_hz)
