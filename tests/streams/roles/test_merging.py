import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shelfcast.models.core.clock import DAY, FOREVER, HOUR
from shelfcast.models.core.log.parsing import parse
from shelfcast.streams.roles import merging
from shelfcast.streams.roles.merging import Lane, full_lanes, release, watermark

START = 1_750_000_000_000


def add(lane, hours, name="lane"):
    sale = {"store_id": "s", "lines": []}
    times = [START + hour * HOUR for hour in hours]
    messages = [json.dumps(sale | {"event_id": "e", "occurred_at": at}).encode() for at in times]
    offsets = range(lane.read_to, lane.read_to + len(hours))
    lane.add(parse(messages, name, offsets, ("sale",))[0], np.array(times))
    lane.read_to += len(hours)
    return lane


def released(lanes, up_to=FOREVER, span=1000 * DAY):
    """(origin, offset, hour) of each event."""
    events = release(lanes, up_to, span)
    rows = events.tables["sale"]["origin", "position", "occurred_at"].rows() if events else []
    return [(origin, offset, (at - START) // HOUR) for origin, offset, at in rows]


def read_all(partitions, data):
    lanes, unread = {name: Lane(0) for name in partitions}, dict(partitions)
    output = []
    while behind := [name for name, hours in unread.items() if hours]:
        output += released(lanes.values(), watermark([lanes[name] for name in behind]))
        for name, lane in lanes.items():
            taken = [offset for origin, offset, _ in output if origin == name]
            assert taken == list(range(lane.released_to))
        name, count = data.draw(st.sampled_from(behind)), data.draw(st.integers(1, 12))
        add(lanes[name], unread[name][:count], name)
        unread[name] = unread[name][count:]
    return output + released(lanes.values())


PARTITIONS = st.dictionaries(st.sampled_from("abc"), st.lists(st.integers(0, 500), max_size=25))


@given(PARTITIONS, st.data())
def test_partitions_in_time_order_merge_in_time_order_however_they_arrive(partitions, data):
    output = read_all({name: sorted(hours) for name, hours in partitions.items()}, data)
    assert [hour for *_, hour in output] == sorted(sum(partitions.values(), []))  # noqa: RUF017


@given(PARTITIONS, st.data())
def test_any_partition_is_released_whole_and_in_its_own_order(partitions, data):
    output = read_all(partitions, data)
    for name, hours in partitions.items():
        assert [hour for origin, _, hour in output if origin == name] == hours


def test_a_few_stray_dates_neither_block_a_partition_nor_pull_it_ahead():
    ahead = add(Lane(0), [1, 2, 9000, 9000, 9000, *range(3, 30)])
    assert [hour for *_, hour in released([ahead], START + 12 * HOUR)][-1] == 12
    late = add(Lane(0), [*range(100, 110), 1, 1, *range(110, 120)])
    assert released([late], START + 99 * HOUR) == []


def test_one_release_spans_a_limited_time():
    lane = add(Lane(0), list(range(0, 240, 24)))
    assert [hour for *_, hour in released([lane], span=3 * DAY)] == [0, 24, 48, 72]
    assert lane.released_to == 4


def test_full_lanes_pause_except_the_one_that_the_others_wait_for(monkeypatch):
    monkeypatch.setattr(merging, "LANE_EVENTS", 10)
    lanes = {
        "slow": add(Lane(0), [1] * 12),
        "fast": add(Lane(0), [99] * 12),
        "few": add(Lane(0), [99] * 7),
    }
    assert full_lanes(lanes, lanes, paused=()) == {"fast"}
    assert full_lanes(lanes, lanes, paused={"few"}) == {"fast", "few"}


def test_a_partition_that_starts_over_in_time_is_not_held_without_limit(monkeypatch):
    monkeypatch.setattr(merging, "LANE_EVENTS", 10)
    lane = add(Lane(0), [*range(900, 920), *range(40)])
    released([lane], watermark([lane]))
    assert len(lane) < 20
