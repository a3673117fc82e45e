"""When waiting results may go out. These rules are told the time, and send nothing."""

RETRY_REFUSED_S = 5.0
# A backlog goes out in bursts no larger than this, well within a broker's queue for a dashboard.
BURST = 200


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
        """Live results that queue behind a backlog bring their own credit, so we do catch up."""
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
