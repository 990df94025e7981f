"""Drafts for sales go first, and nothing waits for ever."""

from shelfcast.models.core.log.record import Record, Tick
from shelfcast.streams.roles.turns import Load, Turns
from tests.support.events import at, parsed, sale

SALE = Record(parsed([sale(at(0), A=1)]))


def just_scored(stale=0):
    turns = Turns()
    turns.applied(SALE, in_backlog=False, now=100)
    turns.scored((0, stale), now=100)
    return turns


def test_touched_rows_gather_longer_the_busier_the_worker_is():
    turns = just_scored()
    assert not turns.touched_are_due(Load.LIVE, 200)
    turns.applied(SALE, in_backlog=False, now=100)
    due = {now: [turns.touched_are_due(load, now) for load in Load] for now in (100.1, 101, 106)}
    assert due == {100.1: [True, False, False], 101: [True, True, False], 106: [True] * 3}


def test_a_backlog_whose_ingest_died_is_scored_after_all():
    turns = just_scored()
    turns.applied(SALE, in_backlog=True, now=100)
    assert (turns.touched_are_due(Load.LIVE, 102), turns.stale_rows(Load.LIVE, 102)) == (False, 0)
    assert turns.touched_are_due(Load.LIVE, 103.5)
    assert 0 < turns.touched_rows(Load.LIVE, 102) < turns.touched_rows(Load.LIVE, 103.5)


def test_stale_rows_come_in_small_slices_while_sales_flow_and_never_starve():
    turns = just_scored(stale=10**6)
    between, alone = (turns.stale_rows(Load.LIVE, now) for now in (100.5, 110))
    assert turns.stale_rows(Load.BUSY, 110) == 0
    turns.applied(SALE, in_backlog=False, now=110)
    assert 0 < turns.stale_rows(Load.BUSY, 110) < between < alone
    turns.scored((1, 50), 110, with_stale=True)
    assert [turns.stale_rows(Load.LIVE, now) > 0 for now in (110.1, 112)] == [False, True]


def test_stale_rows_wait_for_the_pool_but_not_for_a_dead_one():
    turns = just_scored(stale=5)
    turns.totals_asked_at = 100
    assert [turns.stale_rows(Load.LIVE, now) > 0 for now in (101, 105)] == [False, True]


def test_a_shard_is_unfinished_until_its_results_are_out():
    turns = just_scored()
    assert (turns.unfinished, turns.results_are_due(Load.LIVE, 100)) == (1, True)
    turns.has_results = False
    assert turns.unfinished == 0
    turns.applied(Record(tick=Tick(0)), in_backlog=False, now=101)
    assert turns.unfinished == 1
