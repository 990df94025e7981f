import json

import numpy as np
import polars as pl
import pytest

from shelfcast.streams.kafka.json_rows import json_rows


@pytest.mark.parametrize("rows", [0, 1, 700])
def test_rows_read_as_polars_would_write_them(rows):
    rng = np.random.default_rng(rows)
    plain = np.round(rng.normal(size=rows) * 10.0 ** rng.integers(-3, 11, rows), 3)
    frame = pl.DataFrame(
        {
            "first": pl.Series(plain).scatter(range(1, rows, 7), None),
            "id": rng.choice(['a"\n\\', "é}", "", "x" * 500], rows),
            "at": pl.Series(rng.integers(2**41, size=rows)).cast(pl.Datetime("ms", "UTC")),
            "exact": rng.normal(size=rows),
            "edges": rng.choice([0, -0.001, 999_999_999_999.999, -10, np.nan], rows),
            "huge": rng.choice([1e300, np.inf, 1e13, 1], rows),
            "reasons": pl.Series([["a", "b"]] * rows, dtype=pl.List(pl.String)),
            "last": -plain,
        }
    )
    for part in (frame, frame.select("id"), frame.select("last")):
        expected = [json.loads(line) for line in part.write_ndjson().split("\n")[:-1]]
        found = [json.loads(message) for message in json_rows(part)]
        assert [list(row.items()) for row in found] == [list(row.items()) for row in expected]
