"""Carry out what `vitalgate discharge` and its like have left in the state folder."""

import logging
from pathlib import Path

from vitalgate_edge.addon import STILL_WORKING
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.core.events import Discharged, Event
from vitalgate_edge.core.people import Person
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.reporter import Reporter
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import requests, reserve
from vitalgate_edge.storage.requests import Answer, Request

log = logging.getLogger("vitalgate")

# Room to save who has left, or a power cut on a full disk would bring them back
_ROSTER_BYTES = 2**18


class Requests:
    def __init__(self, engine: Engine, reporter: Reporter, addons: Addons, problems: Problems):
        self._engine, self._reporter, self._addons = engine, reporter, addons
        self._problems = problems
        # A disk that takes no answer must not have the device's next wearer discharged too.
        self._answered: set[Path] = set()

    def serve(self) -> None:
        with self._problems.storing("the answer to a command"):
            for path in (waiting := requests.waiting(state := self._engine.folders.state)):
                with reserve.borrowed_room(state, _ROSTER_BYTES):
                    self._serve(path)
            if not waiting:
                reserve.refill(state)

    def _serve(self, path: Path) -> None:
        self._reporter.report_acknowledgements()  # while their stays last
        try:
            request, earlier = requests.read(path)
        except ValueError:
            self._problems.mention("request", f"{path.name} is damaged: give its command again")
            requests.remove(path)
            return
        if request.person:
            self._admit(path, request.person)
            return
        is_new = not (earlier or path in self._answered)
        self._answered.add(path)
        said = self._discharge(request, path) if is_new and request.stay is None else []
        if request.action == "erase":
            self._engine.gateway.people.erase(request.wearer)
        theirs, owing = self._addons.ask(request)
        if is_working := STILL_WORKING in theirs:
            theirs.remove(STILL_WORKING)
        said += theirs
        if theirs:
            self._engine.save()  # or the journal would bring back what they have erased
        if is_new or (earlier and not (earlier.is_final or is_working)):
            owed = [f"[{table}] has not done its part, and will when it can" for table in owing]
            # A full disk takes no answer, but still lets the request go.
            with self._problems.storing("an answer"):
                requests.answer(
                    path, Answer(bool(said), "\n".join(said + owed), not is_working, bool(owing))
                )
        if not (owing or is_working):
            requests.remove(path)
            self._answered.remove(path)

    def _admit(self, path: Path, person: Person) -> None:
        """Doing it again after a kill changes nothing."""
        try:
            events = self._engine.admit(person, now := read_clocks(), requests.left_at_s(path))
        except UserError as error:
            answer = Answer(False, str(error))
        else:
            self._reporter.report(events, now)
            self._engine.save()
            devices = ", ".join(self._engine.gateway.people.admitted[person.id].devices)
            answer = Answer(
                True, "\n".join([f"{person.id} has {devices or 'no device'}", *_told(events)])
            )
        with self._problems.storing("an answer"):
            requests.answer(path, answer)
        requests.remove(path)

    def _discharge(self, request: Request, path: Path) -> list[str]:
        now, name, people = read_clocks(), request.wearer, self._engine.gateway.people
        was_admitted = name in people.admitted or people.is_given(name)
        events = self._engine.discharge(name, now, requests.left_at_s(path))
        if not (self._engine.alarms.discharge(name) or events or was_admitted):
            return []
        self._reporter.report(events, now)
        self._engine.save()
        streams = dict.fromkeys(
            f"`{event.stream}`" for event in events if type(event) is Discharged
        )
        log.info("discharged a wearer from %s", ", ".join(streams) or "no stream")
        return [
            f"discharged {name}" + f" from {', '.join(streams)}" * bool(streams),
            *_told(events),
        ]


def _told(events: list[Event]) -> list[str]:
    return [
        f"abandoned the open episode of {event.name} in `{event.stream}`"
        for event in events
        if type(event) is EpisodeEvent
    ]
