import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from shelfcast.models.offline.planning.running_sums import RunningSums

rows = st.lists(st.tuples(st.sampled_from("ab"), st.integers(1, 20), st.integers(0, 9)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(rows, st.sampled_from("abc"), st.integers(0, 25), st.integers(1, 25))
def test_sums_equal_those_taken_row_by_row(rows, group, day, span):
    schema = {"name": pl.String, "end": pl.Int64, "value": pl.Int64}
    running = RunningSums(pl.DataFrame(rows, schema, orient="row"), ["name"], ["value"])
    past = running.at(pl.DataFrame({"name": [group], "cutoff": [day]}))
    known = [(end, value) for name, end, value in rows if name == group and end <= day]
    ends = sorted({end for end, _ in known})

    assert past.within(span).item() == sum(value for end, value in known if end > day - span)
    assert past.latest(span).item() == sum(value for end, value in known if end in ends[-span:])
    assert past.between(np.array([0]), np.array([99])).item() == sum(value for _, value in known)
    np.testing.assert_equal(past.days_since().item(), day - ends[-1] if ends else np.nan)
