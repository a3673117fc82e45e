"""The rules for a backlog and for retries, with a fake clock."""

from hypothesis import given
from hypothesis import strategies as st

from vitalgate_edge.mqtt.pacing import BURST, RETRY_REFUSED_S, Pace, Retries


@given(st.lists(st.floats(0, 3), min_size=1), st.floats(1, 5000))
def test_a_backlog_never_goes_faster_than_its_rate_and_one_burst(waits_s, per_s):
    pace, steady_s, sent = Pace(per_s), 0, 0
    for wait_s in waits_s:
        steady_s += wait_s
        pace.spend(count := pace.allowance(steady_s))
        sent += count
        assert count <= BURST
    assert BURST <= sent <= BURST + steady_s * per_s + 1e-6


def test_a_backlog_goes_at_its_rate_and_live_results_come_on_top():
    pace = Pace(100)
    pace.spend(pace.allowance(0))
    assert pace.allowance(0.5) == 50
    pace.grant(1000)
    assert pace.allowance(0.5) == 1050


def test_retries_take_one_turn_in_each_period():
    retries = Retries()
    turns_s = [steady_s for steady_s in range(12) if retries.take_turn(steady_s)]
    assert turns_s == [0, RETRY_REFUSED_S, 2 * RETRY_REFUSED_S]
