"""All that the server's threads may see and do."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vitalgate_edge.alarm_list import Acknowledgement, AlarmList
from vitalgate_edge.dashboards.snapshots import Snapshot
from vitalgate_edge.errors import UserError
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.history.reviews import Asked


class Site(NamedTuple):
    snapshot: Snapshot
    history: Recorder | None
    alarms: AlarmList
    state_dir: Path
    has_token: bool

    def need_history(self) -> Recorder:
        if self.history is None:
            raise UserError("this gateway keeps no history: add [history] to its config")
        return self.history

    def review(self, asked: Sequence[Acknowledgement | Asked]) -> None:
        """An acknowledgement needs no history."""
        if labels := [one for one in asked if not isinstance(one, Acknowledgement)]:
            self.need_history().review(labels)
        self.alarms.acknowledge(one for one in asked if isinstance(one, Acknowledgement))
