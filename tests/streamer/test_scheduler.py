import pytest

from streamer.agents.scheduler import Scheduler


def seconds_for(scheduler, work, now=0.0):
    """Return how long this work takes in pieces of a second, with the adapter's rests."""
    began = now
    for _ in range(work):
        while scheduler.adapter_budget(now) < 0:
            now += 0.25
        now += 1
        scheduler.charge_adapter(1, now)
    return now - began


def test_a_burst_never_rests_and_a_flood_gets_a_tenth_of_the_time():
    assert seconds_for(Scheduler(), 15) == 15
    assert seconds_for(Scheduler(), 200) - seconds_for(Scheduler(), 100) == pytest.approx(
        1000, 0.01
    )


def test_no_rest_is_long_and_catching_up_ends_it():
    scheduler = Scheduler()
    scheduler.charge_adapter(500, 500)
    assert scheduler.adapter_budget(509) < 0 <= scheduler.adapter_budget(510.1)
    scheduler.note_backlog(False)
    assert seconds_for(scheduler, 15, 500) == 15
