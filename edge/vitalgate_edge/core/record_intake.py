"""From a wearer's runs of samples to records."""

import math

import numpy as np

from vitalgate_edge.config import Config
from vitalgate_edge.core.diagnosing import Diagnoser
from vitalgate_edge.core.events import Now, Output, Rejection
from vitalgate_edge.core.feeds import JOIN_WITHIN_S, RecordFeed, split_records
from vitalgate_edge.core.intake import Intake, Tracks, bit_of
from vitalgate_edge.core.wearer import Lane, Wearer
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Card
from vitalgate_edge.signal.runs import Run

_MISSING = np.float32(np.nan).tobytes()


class RecordIntake(Intake):
    def __init__(
        self,
        stream: str,
        config: Config,
        card: Card,
        tracks: Tracks,
        diagnoser: Diagnoser,
        output: Output,
    ) -> None:
        super().__init__(stream, config, card, tracks, diagnoser, output)
        self._records_per_s = config.limits.records_per_s
        self._input_of_track = [inputs[0] for inputs, _ in tracks]
        self._all_inputs = range(len(card.inputs))
        self._has_model = bool(card.labels)
        self.joins = self._has_model and len(tracks) > 1
        """A record's values may come in several messages, and the model needs them all."""
        self.is_catching_up = False
        """Messages that the broker kept for us may be of any age."""

    def take(
        self, wearer: Wearer, runs: list[Run], sender: int, message: Incoming | None, now: Now
    ) -> bool:
        # A QoS 1 backlog without times would look like a flood, so it is never limited.
        is_limited = bool(message and not (message.mid and wearer.on_our_clock))
        is_stamped, arrival_s = runs[0].time_s is not None, wearer.time_s(now)
        if not self._has_model:
            if sender != wearer.sender:
                wearer.turn_to(sender)
            return self._take_values(wearer, runs, now, is_limited)
        if not self.joins:
            records, is_present = split_records(runs[0], arrival_s), True
        elif not is_stamped and message and message.mid and self.is_catching_up:
            records, is_present = self._join_undated(wearer, runs, now), True
        else:
            records, is_present = self._join(wearer, runs, now)
        for place, (time_s, x) in enumerate(records):
            if lane := self._lane_for(wearer, time_s, 0, is_stamped, is_limited, now):
                place = place if place and time_s == records[0][0] else 0
                self._take_record(wearer, lane, time_s, x, place, now)
                if self.joins and not is_present and lane is wearer.present:
                    wearer.newest_s = time_s  # its values were behind only a clock that is gone
                is_present = lane is wearer.present
        return is_present

    def take_again(self, wearer: Wearer, runs: list[Run], now: Now) -> None:
        """A record that its device sends again is answered again, since it may be asking."""
        for place, (time_s, x) in enumerate(records := split_records(runs[0], wearer.time_s(now))):
            if self._lane_for(wearer, time_s, 0, False, True, now):
                place = place if time_s == records[0][0] else 0
                values, _ = self._readings.of(self._all_inputs, _floats(x), 0)
                self.diagnose(wearer, wearer.present, time_s, x, now, 0, True, place, values)

    def _take_record(
        self,
        wearer: Wearer,
        lane: Lane,
        time_s: float,
        x: bytes,
        place: int,
        now: Now,
        inputs: list[int] | None = None,
        tracks: int = 0,
    ) -> None:
        """`inputs` are those that came, if not all, and `tracks` has their bits."""
        values = None
        if self._tracks_to_read and not self.joins:
            sample, given = _floats(x), inputs or self._all_inputs
            values = self._values_of(wearer, lane, given, [sample[index] for index in given], now)
        self.diagnose(wearer, lane, time_s, x, now, 0, False, place, values, tracks)
        if self.is_recording:
            row = np.frombuffer(x, np.float32)[None]
            self._record(
                wearer, self._all_inputs, np.array([time_s]), row, now, lane is not wearer.present
            )

    def _take_values(self, wearer: Wearer, runs: list[Run], now: Now, is_limited: bool) -> bool:
        """With no model, nothing waits: the values of one time in one message are a record."""
        rows: dict[tuple[float, int], dict[int, bytes]] = {}
        for run in runs:
            place, last_s = 0, None
            for time_s, value in split_records(run, wearer.time_s(now)):
                place, last_s = place + 1 if time_s == last_s else 0, time_s
                rows.setdefault((time_s, place), {})[run.track] = value
        is_present, is_stamped = False, runs[0].time_s is not None
        for (time_s, place), row in sorted(rows.items(), key=lambda item: item[0]):
            tracks = sum(set(map(bit_of, row)))
            if lane := self._lane_for(wearer, time_s, tracks, is_stamped, is_limited, now):
                values = {self._input_of_track[track]: value for track, value in row.items()}
                x = b"".join([values.get(index, _MISSING) for index in self._all_inputs])
                self._take_record(wearer, lane, time_s, x, place, now, list(values), tracks)
                is_present |= lane is wearer.present
        return is_present

    def _join(
        self, wearer: Wearer, runs: list[Run], now: Now
    ) -> tuple[list[tuple[float, bytes]], bool]:
        """The records that these runs complete, and whether the runs are of the present."""
        lane, arrival_s, newest_s = wearer.present, wearer.time_s(now), wearer.newest_record_s
        if runs[0].time_s is not None:
            own_s = newest_s.get(key := bit_of(runs[0].track), wearer.stay_from_s)
            if runs[0].end_s(0) < max(own_s, newest_s.get(0, -math.inf) - JOIN_WITHIN_S):
                lane = self._past_of(wearer, now)
            else:
                newest_s[key] = runs[0].end_s(0)
        for run in runs:
            if run.track in self._tracks_to_read:
                self._read(wearer, lane, run, [s for s, _ in split_records(run, arrival_s)], now)
        present = None if lane is wearer.present else wearer.present.records
        return list(lane.records.join(runs, self._input_of_track, arrival_s, present)), not present

    def _join_undated(self, wearer: Wearer, runs: list[Run], now: Now) -> list[tuple[float, bytes]]:
        """They waited for us for an unknown time, so only one message's values are one record."""
        wearer.present.records = RecordFeed()
        records, _ = self._join(wearer, runs, now)
        if wearer.present.records.parts:
            wearer.present.records = RecordFeed()
            self._output.rejected += 1
            self._tell(wearer, "a value without a time came in a backlog, so it fits no record")
        return records

    def _lane_for(
        self,
        wearer: Wearer,
        time_s: float,
        tracks: int,
        is_stamped: bool,
        is_limited: bool,
        now: Now,
    ) -> Lane | None:
        """None for a record that is shed."""
        if is_limited and not wearer.rate_limit.admits(time_s, self._records_per_s):
            self._output.shed += 1
            self._tell(wearer, f"shed: more than {self._records_per_s:g} records a second")
            return None
        if is_stamped:
            newest_s = wearer.newest_record_s.get(tracks) or wearer.stay_from_s
            # A newer record may have had all these values, and more.
            if tracks and wearer.newest_record_s.keys() != {tracks}:
                fuller = (s for key, s in wearer.newest_record_s.items() if key & tracks == tracks)
                newest_s = max(fuller, default=newest_s)
            if time_s < newest_s:
                lane = self._lane_behind(wearer, tracks, time_s, newest_s, now)
                if lane is not wearer.present:
                    return lane
            wearer.newest_record_s[tracks] = time_s
        if wearer.past:
            wearer.past.overtaken_by[tracks] = None
        return wearer.present

    def _tell(self, wearer: Wearer, reason: str) -> None:
        self._output.events.append(Rejection(self._stream, wearer.name, reason))


def _floats(x: bytes) -> list[float]:
    return list(memoryview(x).cast("f"))
