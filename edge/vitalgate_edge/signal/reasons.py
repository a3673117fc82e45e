"""Why samples make no window. Like a model's reasons, these hold no measured value."""

from vitalgate_edge.signal.tracks import TrackSpec


def gap(spec: TrackSpec) -> str:
    return f"{spec.name} has a gap, and the model needs {spec.window.length_s:.3g} s without one"


def too_few_events(spec: TrackSpec) -> str:
    needed = 1 - spec.window.max_lost
    return f"{spec.name} is missing too many events; the model needs {needed:.0%} of them"


def other_clock(spec: TrackSpec) -> str:
    return f"the clock of {spec.name} went back or changed its rate, so windows start afresh"


def too_slow(spec: TrackSpec, rate_hz: float, least_hz: float) -> str:
    # Two digits keep the sentence the same from one window to the next.
    rate_hz, least_hz = float(f"{rate_hz:.2g}"), float(f"{least_hz:.3g}")
    return f"{spec.name} comes at {rate_hz:g} Hz, and the model needs at least {least_hz:g}"


def unknown_rate(spec: TrackSpec) -> str:
    return f"the rate of {spec.name} is not known; set rate_hz, or send a time for each sample"


def two_senders(spec: TrackSpec) -> str:
    return f"two senders share this id, and send {spec.name} on different topics; give each its own"


def surplus(spec: TrackSpec) -> str:
    if spec.window.events:
        return (
            f"{spec.name} has more events than fit the time: two senders share this id, "
            "or a backlog has no times of its own"
        )
    return (
        f"{spec.name} comes far faster than {1 / spec.period_s:.3g} Hz: two senders share this id, "
        "a backlog has no times of its own, or rate_hz must be set"
    )
