"""The rules for a backlog, retries and batches, with a fake clock."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.inbox import Inbox
from vitalgate_edge.mqtt.pacing import BURST, RETRY_REFUSED_S, Gathering, Pace, Retries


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


def waits_s(batches, hop_s):
    """Each batch is a count, each one's size, and how long after the end of its wait it came."""
    gathering, inbox, now_s = Gathering(), Inbox(), 0
    for count, size_bytes, after_s in batches:
        inbox.add([Incoming(b"t", bytes(size_bytes), 1)] * count)
        gathering.note_batch(len(inbox.take()), inbox.fullness, hop_s, now_s := now_s + after_s)
        yield (wait_s := max(0, gathering.next_s - now_s))
        now_s += wait_s


def test_records_wait_only_under_load_and_windows_for_a_share_of_their_hop():
    one_by_one = [(4, 500, 1), (1, 500, 1), *[(1, 500, 0.0001)] * 4]
    assert max(waits_s(one_by_one, hop_s=0)) == 0
    assert list(waits_s(one_by_one, hop_s=1)) == pytest.approx([0.125] * 6)
    assert list(waits_s(one_by_one, hop_s=3600))[-1] == pytest.approx(0.25)
    load = [(400, 500, 0.001), *[(100, 500, 0.001)] * 5]
    assert list(waits_s(load, hop_s=0))[-1] == pytest.approx(0.008)


@pytest.mark.parametrize("batch", [(1, 100, 0), (20, 100, 0), (1, 2**19, 0)])
def test_waiting_is_no_brake_on_a_broker_that_sends_little_ahead_or_on_large_messages(batch):
    assert sum(waits_s([(1, 1, 60), *[batch] * 2000], hop_s=10)) <= 1.001
