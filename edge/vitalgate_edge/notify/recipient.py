"""Which alarms one recipient is to be told of, and when. It is told the time, and does no I/O."""

import math
from collections import deque
from collections.abc import Iterable, Mapping

from vitalgate_edge.alarm_list import Alarm
from vitalgate_edge.config.addons import NotifyConfig
from vitalgate_edge.core.alarming import digest
from vitalgate_edge.model.rules import PRIORITIES

# An alarm that comes back while its last notice is unanswered is told again only after this long.
_REPEAT_S = 300.0
# After so many notices within that time, the next waits, and gathers the alarms of the meantime.
_BURST, _GAP_S, _HIGH_GAP_S = 5, 60.0, 15.0
_FIRST_RETRY_S, _LONGEST_RETRY_S = 2.0, 30.0
_STALE_S = 86_400.0

Group = list[Alarm]
"""One wearer's alarms of one rule that wait, oldest first."""


class Recipient:
    def __init__(self, number: int, table: NotifyConfig) -> None:
        self.table, self.title = table, f"[[notify]] {number}"
        # It is stored and shown, so it has too little of the digest to confirm a guessed URL.
        self.id = f"{number}-{digest(str(table.url or table.url_file))[:4]}"
        self.retry_at_s, self._retry_s = -math.inf, _FIRST_RETRY_S
        self._sent_s: deque[float] = deque([-math.inf] * _BURST, _BURST)
        self._told_s: dict[tuple[str, ...], float] = {}

    def due(
        self, groups: Iterable[Group], ages_s: Mapping[str, float], now_s: float
    ) -> list[Group]:
        """The groups for a notice that may go now. `ages_s` has each alarm's age, by its id."""
        due = [group for group in groups if self._is_due(group, ages_s, now_s)]
        if due and now_s - self._sent_s[0] < _REPEAT_S:
            is_high = any(group[-1].priority == "high" for group in due)
            if now_s - self._sent_s[-1] < (_HIGH_GAP_S if is_high else _GAP_S):
                return []
        return due

    def untold(self, group: Group) -> Group:
        return [alarm for alarm in group if self.id not in alarm.told]

    def note_sent(self, groups: Iterable[Group], now_s: float) -> None:
        self._sent_s.append(now_s)
        self._retry_s = _FIRST_RETRY_S
        self._told_s = {key: at_s for key, at_s in self._told_s.items() if now_s - at_s < _REPEAT_S}
        self._told_s |= {group[0].key: now_s for group in groups}

    def note_failure(self, now_s: float) -> None:
        self.retry_at_s = now_s + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    def _is_due(self, group: Group, ages_s: Mapping[str, float], now_s: float) -> bool:
        newest = group[-1]
        if PRIORITIES.index(newest.priority) > PRIORITIES.index(self.table.priority):
            return False
        if newest.event != "start" and ages_s[newest.id] - newest.duration_s > _STALE_S:
            return False
        if not (untold := self.untold(group)) or ages_s[untold[0].id] < self.table.after_s:
            return False
        is_repeat = len(untold) < len(group)
        return not is_repeat or now_s - self._told_s.get(newest.key, -math.inf) >= _REPEAT_S
