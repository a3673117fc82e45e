"""Drives the core, and records each step so that neither a crash nor a power cut undoes it."""

import math
from collections.abc import Callable
from itertools import chain

from vitalgate_edge.alarm_list import AlarmList
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config import Config
from vitalgate_edge.core.events import Admitted, Discharged, Event, Forgotten, Now
from vitalgate_edge.core.feeds import KEEP_SAMPLES_S
from vitalgate_edge.core.gateway import Gateway, Models
from vitalgate_edge.core.people import Person
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Incoming, addressed
from vitalgate_edge.mqtt.publisher import Publisher
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.checkpoint import AnyWearers, restore_wearers, stored_wearers
from vitalgate_edge.storage.folders import Folders
from vitalgate_edge.storage.journal import Checkpoint, Journal, Step
from vitalgate_edge.storage.roster import Roster

_REPAIR_EVERY_S = 10.0
_RESULTS = Diagnosis, EpisodeEvent
_CHANGE_ROSTER = {Admitted, Forgotten, EpisodeEvent, Discharged}
# In the journal, beside the add-ons' parts.
_ALARM_LIST = "alarm list"


class Engine:
    def __init__(self, gateway: Gateway, problems: Problems) -> None:
        self.gateway = gateway
        self.folders = Folders(gateway.config.gateway, problems)
        self.publisher = Publisher(self.folders.state, gateway.config.limits, problems)
        self.roster = Roster(self.folders.state, problems)
        gateway.know(self.roster.people)
        self.alarms = AlarmList(self.folders.state, problems)
        self._journal = Journal(self.folders.runtime, problems)
        self._repair_at_s = self._refresh_at_s = 0.0
        self._addons_unsaved: Callable[[], dict[str, bytes]] = dict
        self._recovered = unsaved, events = self._recover()
        self.alarms.resume(unsaved.get(_ALARM_LIST, b""), events, gateway, read_clocks())

    def share_journal(
        self, unsaved: Callable[[], dict[str, bytes]]
    ) -> tuple[dict[str, bytes], list[Event]]:
        """Keep what add-ons have not saved. Gives what was last kept, and the events since."""
        self._addons_unsaved, recovered, self._recovered = unsaved, self._recovered, ({}, [])
        return recovered

    def receive(self, messages: list[Incoming], now: Now) -> list[Event]:
        """Once this returns the messages may be acknowledged. It gives the events they caused."""
        self._checkpoint_if_due()
        return self._record(self.gateway.receive(messages, now), now, messages)

    def tick(self, now: Now, listening: bool) -> list[Event]:
        if now.steady_s >= self._refresh_at_s:
            self._refresh(now)
        if self._journal.is_broken and now.steady_s >= self._repair_at_s:
            self._repair_at_s = now.steady_s + _REPAIR_EVERY_S
            self._checkpoint()
        self._checkpoint_if_due()
        events = self._record(self.gateway.tick(now, listening), now, [], listening)
        self.publisher.tend()
        self.alarms.note_worse(self.gateway, now.wall_s)
        self.alarms.tend(now)
        if self.roster.is_changed and self.roster.may_save(now.steady_s):
            self.roster.save(self.gateway, now)
        return events

    def replace_gateway(self, config: Config, models: Models, forced: bool) -> list[Event]:
        """Go on under a new config or new models. A `UserError` leaves everything as it was."""
        self.gateway = self.gateway.succeeded_by(config, models, now := read_clocks(), forced)
        events = self._record(self.gateway.output.take_events(), now, [])
        self.publisher.set_limits(config.limits)
        self._checkpoint()
        return events

    def discharge(self, name: str, now: Now, asked_s: float = math.inf) -> list[Event]:
        """No step records this, so it counts only from the `save` that must follow."""
        events = self.gateway.discharge(name, now, asked_s)
        self._post(events, now)
        return events

    def admit(self, person: Person, now: Now, asked_s: float = math.inf) -> list[Event]:
        """As for `discharge`, a `save` must follow."""
        events = self.gateway.admit(person, now, asked_s)
        self._post(events, now)
        return events

    def save(self) -> None:
        """Make all that has happened outlast a kill or a power cut."""
        self.publisher.store()
        self.alarms.save()
        self.roster.save(self.gateway, read_clocks())
        self._checkpoint()

    def close(self) -> None:
        self.publisher.tend()
        self.save()
        self._journal.close()
        self.folders.close()

    def _record(
        self, events: list[Event], now: Now, messages: list[Incoming], ticked: bool = False
    ) -> list[Event]:
        self._post(events, now)
        self._journal.append(Step(now, messages, ticked, self.publisher.news()))
        return events

    def _post(self, events: list[Event], now: Now) -> None:
        self.publisher.post([addressed(event) for event in events if isinstance(event, _RESULTS)])
        if not _CHANGE_ROSTER.isdisjoint(map(type, events)):
            self.roster.is_changed = True
            self.alarms.take(events, now.wall_s)

    def _checkpoint_if_due(self) -> None:
        """Before a step, since by then the add-ons have had the events of all the others."""
        if self._journal.wants_checkpoint:
            self._checkpoint()

    def _refresh(self, now: Now) -> None:
        """Keep old messages out of the journal, and when each wearer was heard in the roster."""
        since_s = self._refresh_at_s - KEEP_SAMPLES_S
        self._refresh_at_s = now.steady_s + KEEP_SAMPLES_S
        for stream in self.gateway.streams.values():
            stream.drop_old_samples(now)
        self.roster.is_changed |= any(w.last_heard_s > since_s for _, w in self.gateway.wearers())
        self._checkpoint()

    def _checkpoint(self) -> None:
        gateway, unsaved = self.gateway, {_ALARM_LIST: self.alarms.unsaved()}
        unsaved |= self._addons_unsaved()
        rest = Checkpoint(self.publisher.snapshot(), gateway.listened_s, unsaved)
        self._journal.checkpoint(stored_wearers(gateway), rest)

    def _recover(self) -> tuple[dict[str, bytes], list[Event]]:
        gateway, entries = self.gateway, self._journal.read()
        checkpoint, first_step = Checkpoint([], gateway.listened_s), []
        for entry in entries:
            if isinstance(entry, AnyWearers):
                restore_wearers(gateway, entry)
            elif isinstance(entry, Checkpoint):
                checkpoint = entry
            else:
                first_step = [entry]
                break
        gateway.listened_s = checkpoint.listened_s
        if not self._journal.has_all_wearers:
            self.roster.restore(gateway, read_clocks())
        # The steps are taken again for the wearers and the history. Their results are here.
        gateway.output.with_samples = gateway.config.history is not None
        events, outboxes = gateway.output.take_events(), [checkpoint.outboxes]
        # Episodes of rules that the config no longer has were closed just now, and not before.
        dropped: list[Event] = [event for event in events if type(event) is EpisodeEvent]
        events = [event for event in events if type(event) is not EpisodeEvent]
        for step in chain(first_step, entries):
            if isinstance(step, Step):
                events += gateway.receive(step.messages, step.now)
                events += [] if step.messages else gateway.tick(step.now, step.ticked)
                outboxes.append(step.outboxes)
        gateway.output.start_over([event for event in events if type(event) is Forgotten] + dropped)
        self.roster.is_changed = bool(first_step)
        self.publisher.resume([changes for changes in outboxes if changes])
        return checkpoint.addons, events
