"""The small chart on a wearer's card, as a byte for each recent answer."""

from vitalgate_edge.messages import Diagnosis

TRACE_POINTS = 120
# A point of a trace is a byte: a percentage or `_NO_ANSWER`, plus `_IN_EPISODE`.
_NO_ANSWER, _IN_EPISODE = 127, 128


def point_of(latest: Diagnosis, alarm_classes: tuple[str, ...]) -> bytes:
    # After a change of model, the newest diagnosis may still be of the old classes.
    shares = [latest.by_class.get(f"p_{name}") for name in alarm_classes] or [latest.probability]
    point = _NO_ANSWER if None in shares else round(100 * min(1, max(0, sum(filter(None, shares)))))
    return bytes([point + _IN_EPISODE * latest.alarm])


def scaled(trace: bytes, values: tuple[float | None, ...], spread: float) -> bytes:
    """The numbers' own range fills the trace, but a wobble well within the spread stays small."""
    known = [value for value in values if value is not None] or [0.0]
    middle, span = (max(known) + min(known)) / 2, max(max(known) - min(known), spread)
    return bytes(
        point & _IN_EPISODE | (_NO_ANSWER if v is None else round(50 + 100 * (v - middle) / span))
        for point, v in zip(trace, values, strict=True)
    )
