"""When a wearer's newest diagnosis has stopped saying anything about the present."""

from vitalgate_edge.clocks import Now

# Room for a device's clock to be a little behind ours.
_CLOCK_SLACK_S = 30.0


def age_s(time_s: float, heard_s: float, now: Now) -> float:
    """A backlog is old by its stamps; what a fast clock stamped is old by its arrival."""
    return max(now.wall_s - time_s, now.steady_s - heard_s, 0)


def is_outdated(age_s: float, silence_s: float) -> bool:
    return age_s > silence_s + _CLOCK_SLACK_S
