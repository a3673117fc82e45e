"""`[[notify]]` in the daemon. It has no queue: the alarms that wait say who has been told."""

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.alarm_list import Alarm
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config.addons import NotifyConfig
from vitalgate_edge.core.events import Now
from vitalgate_edge.notify.errand import Courier, Errand
from vitalgate_edge.notify.recipient import Group, Recipient
from vitalgate_edge.notify.wording import notice_of

_MOST_COURIERS = 4
_FAILURE_SHOWN_S = 3600.0
_FAREWELL_S = 3.0
# Without its broker a gateway hears no one, and raises no `no_signal` either.
_NO_BROKER_AFTER_S = 60.0


class Notifier(Addon):
    def __init__(self, host: Host, tables: tuple[NotifyConfig, ...]) -> None:
        self._host = host
        self._recipients: list[Recipient] = []
        self._under_way: dict[str, tuple[Recipient, Courier, list[Group]]] = {}
        """By a recipient's id, which outlasts a reload."""
        self._raised_s: dict[str, float] = {}
        """By an alarm's id, on the steady clock, so that setting the time delays no escalation."""
        self._connected_s = read_clocks().steady_s
        self._no_broker: Alarm | None = None
        self.reconfigure(tables)

    def reconfigure(self, settings: tuple[NotifyConfig, ...]) -> bool:
        """Notices that are on their way go on, and are neither waited for nor sent again."""
        self._clear_problems()
        self._recipients = [Recipient(number, table) for number, table in enumerate(settings, 1)]
        self._unchecked = set(self._recipients)
        return True

    def on_tick(self) -> None:
        now = read_clocks()
        self._collect(now.steady_s, wait_s=0)
        groups = self._host.alarms.waiting_groups() + self._about_broker(now)
        self._raised_s = {
            a.id: self._raised_s.get(a.id, now.steady_s - max(0, now.wall_s - a.raised_s))
            for group in groups
            for a in group
        }
        ages_s = {key: now.steady_s - raised_s for key, raised_s in self._raised_s.items()}
        # Those that keep failing come last, so that they keep no courier from the others.
        for recipient in sorted(self._recipients, key=lambda one: one.retry_at_s):
            is_free = recipient.id not in self._under_way and len(self._under_way) < _MOST_COURIERS
            if is_free and now.steady_s >= recipient.retry_at_s:
                due = recipient.due(groups, ages_s, now.steady_s)
                if due or recipient in self._unchecked:
                    self._send(recipient, due)

    def close(self) -> None:
        """A notice that is still on its way may be sent again after the restart."""
        self._collect(read_clocks().steady_s, _FAREWELL_S / _MOST_COURIERS)
        if self._host.config.notify != tuple(one.table for one in self._recipients):
            self._clear_problems()

    def _clear_problems(self) -> None:
        for recipient in self._recipients:
            self._host.problems.resolve(recipient.title)

    def _send(self, recipient: Recipient, due: list[Group]) -> None:
        host, table, text = self._host, recipient.table, None
        if due:
            people = host.people.admitted.values() if table.names else ()
            names = {person.id: person.name for person in people if person.name}
            text = notice_of(due, host.config.gateway.name, names, table.after_s > 0)
        try:
            self._under_way[recipient.id] = recipient, Courier(Errand.to(table, text)), due
        except OSError as error:
            self._fail(recipient, f"cannot start a process: {error.strerror}")

    def _collect(self, now_s: float, wait_s: float) -> None:
        for recipient, courier, groups in list(self._under_way.values()):
            if not courier.is_back(wait_s):
                continue
            del self._under_way[recipient.id]
            if cause := courier.failure():
                if recipient in self._recipients:
                    self._fail(recipient, cause)
                continue
            self._unchecked.discard(recipient)
            if groups:
                told = [alarm for group in groups for alarm in recipient.untold(group)]
                self._host.alarms.note_told(told, recipient.id)
                recipient.note_sent(groups, now_s)
            self._host.problems.resolve(recipient.title)

    def _fail(self, recipient: Recipient, cause: str) -> None:
        recipient.note_failure(read_clocks().steady_s)
        text = f"cannot send to {recipient.title}: {cause}"
        self._host.problems.report(recipient.title, text, _FAILURE_SHOWN_S)

    def _about_broker(self, now: Now) -> list[Group]:
        if self._host.health().connected:
            self._connected_s, self._no_broker = now.steady_s, None
        elif not self._no_broker and now.steady_s - self._connected_s >= _NO_BROKER_AFTER_S:
            self._no_broker = Alarm(
                id=str(now.steady_s),
                stream="",
                device="",
                person=self._host.config.gateway.name,
                name="no_broker",
                since=now.wall_s,
                priority="high",
                equipment=1,
                reason="the gateway cannot reach its broker, so it watches no one",
                raised_s=now.wall_s,
            )
        return [[self._no_broker]] if self._no_broker else []
