"""Say why input was refused, without letting a flood of junk become a flood of complaints."""

import logging
from collections import Counter
from collections.abc import Iterable

from vitalgate_edge.core.events import Rejection

log = logging.getLogger("vitalgate")

PERIOD_S = 10.0
_KINDS_PER_PERIOD = 20
_OTHERS = Rejection(None, None, "further input was refused, for too many reasons to list")


class Rejections:
    """The first of a kind is said at once. Its repeats are summed, and said once a period."""

    def __init__(self) -> None:
        self._unsaid: Counter[Rejection] = Counter()
        self._logged: set[tuple[str | None, str]] = set()
        self._period_ends_s = 0.0

    def to_say(self, rejections: Iterable[Rejection], steady_s: float) -> dict[Rejection, int]:
        due: dict[Rejection, int] = {}
        if steady_s >= self._period_ends_s:
            due, self._period_ends_s = +self._unsaid, steady_s + PERIOD_S
            self._unsaid, self._logged = Counter(), set()
        for kind, count in Counter(rejections).items():
            if kind not in self._unsaid and len(self._unsaid) < _KINDS_PER_PERIOD:
                self._unsaid[kind], due[kind] = 0, due.get(kind, 0) + count
            else:
                self._unsaid[kind if kind in self._unsaid else _OTHERS] += count
        # A device's id may name a patient, so the log goes without it.
        for stream, reason in {(kind.stream, kind.reason) for kind in due} - self._logged:
            self._logged.add((stream, reason))
            log.warning("refused input%s: %s", f" to `{stream}`" if stream else "", reason)
        return due
