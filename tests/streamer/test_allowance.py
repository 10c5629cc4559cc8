import pytest

from streamer.agents.scheduler import Allowance


def seconds_for(allowance, work, now=0.0):
    """In pieces of a second, resting as the adapter does."""
    began = now
    for _ in range(work):
        while allowance.left(now) < 0:
            now += 0.25
        now += 1
        allowance.spend(1, now)
    return now - began


def test_a_burst_never_rests_and_a_flood_gets_a_tenth_of_the_time():
    assert seconds_for(Allowance(), 15) == 15
    assert seconds_for(Allowance(), 200) - seconds_for(Allowance(), 100) == pytest.approx(
        1000, 0.01
    )


def test_no_rest_is_long_and_catching_up_ends_it():
    allowance = Allowance()
    allowance.spend(500, 500)
    assert allowance.left(509) < 0 <= allowance.left(510.1)
    allowance.renew()
    assert seconds_for(allowance, 15, 500) == 15
