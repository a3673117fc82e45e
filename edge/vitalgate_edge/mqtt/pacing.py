"""When input is taken and waiting results go out. These rules are told the time, and do no I/O."""

RETRY_REFUSED_S = 5.0
# A backlog goes out in bursts no larger than this, well within a broker's queue for a dashboard.
BURST = 200
# Input may wait for this share of a hop, but no longer than this.
_SHARE_OF_HOP, _LONGEST_WAIT_S = 1 / 8, 0.25
# Input of any kind that comes this fast may wait for this long.
_BUSY_PER_S, _BUSY_WAIT_S = 1000, 0.008
# The rate is measured over at least this long, so that a single message never counts as busy.
_LEAST_SPAN_S = 2 / _BUSY_PER_S
# A wait must end before the batch is full, or it would lower the throughput. So while batches
# are full, each wait is shorter than the last.
_MOST_FULLNESS = 0.75


class Pace:
    """A token bucket: credit is earned with time, up to one burst."""

    def __init__(self, per_s: float) -> None:
        self.per_s = per_s
        self.refill(0)

    def refill(self, steady_s: float) -> None:
        self._credit: float = BURST
        self._earned_s = steady_s

    def allowance(self, steady_s: float) -> int:
        earned = (steady_s - self._earned_s) * self.per_s
        self._credit = max(self._credit, min(BURST, self._credit + earned))
        self._earned_s = steady_s
        return int(self._credit)

    def spend(self, count: int) -> None:
        self._credit = max(0, self._credit - count)

    def grant(self, count: int) -> None:
        """Add credit for live results that queue behind a backlog, so that the backlog shrinks."""
        self._credit += count


class Retries:
    """What was refused is tried again now and then."""

    def __init__(self) -> None:
        self.due_s = 0.0

    def take_turn(self, steady_s: float) -> bool:
        """Whether it is time for a try. If so, the next is a period away."""
        if is_due := steady_s >= self.due_s:
            self.due_s = steady_s + RETRY_REFUSED_S
        return is_due


class Gathering:
    """Waking up costs more than a message does, so input may wait a moment to form a batch."""

    def __init__(self) -> None:
        self.last_s = self.next_s = 0.0
        """When the last batch started, and the earliest that the next should."""

    def note_batch(self, count: int, fullness: float, hop_s: float, steady_s: float) -> None:
        """`hop_s` is the shortest of any stream; 0 for records, whose sender may be waiting."""
        span_s, self.last_s = steady_s - self.last_s, steady_s
        wait_s = min(hop_s * _SHARE_OF_HOP, _LONGEST_WAIT_S)
        if count / max(span_s, _LEAST_SPAN_S) > _BUSY_PER_S:
            wait_s = max(wait_s, _BUSY_WAIT_S)
        self.next_s = steady_s + min(wait_s, span_s * _MOST_FULLNESS / fullness)
