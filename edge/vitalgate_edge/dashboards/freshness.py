"""When a wearer's newest diagnosis has stopped saying anything about the present."""

from vitalgate_edge.addon import StreamView
from vitalgate_edge.core.events import Now
from vitalgate_edge.model.decision import Status

OUTDATED = "outdated"
CURRENT_STATUSES = (*map(str, Status), OUTDATED)
# Room for a device's clock to be a little behind ours.
CLOCK_SLACK_S = 30.0


def hop_s(stream: StreamView) -> float:
    window = stream.card.window
    return window.hop_s if window else 0


def shelf_life_s(stream: StreamView) -> float:
    """By this age a diagnosis should have given way to the next, or to `no_data`."""
    return max(stream.silence_s, 1.5 * hop_s(stream)) + CLOCK_SLACK_S


def age_s(time_s: float, heard_s: float, now: Now) -> float:
    """A backlog is old by its stamps; what a fast clock stamped is old by its arrival.

    `time_s` is by our clock, as far as the device's lag is known.
    """
    return max(now.wall_s - time_s, now.steady_s - heard_s, 0)


def current_status(status: Status, time_s: float, heard_s: float, limit_s: float, now: Now) -> str:
    is_old = age_s(time_s, heard_s, now) > limit_s
    return OUTDATED if is_old and status != Status.NO_DATA else status
