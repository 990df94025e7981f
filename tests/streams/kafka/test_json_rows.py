"""The compiled writer says what polars would."""

import json

import numpy as np
import polars as pl
import pytest

from shelfcast.schemas.columnar import columns_of
from shelfcast.schemas.outputs import Recommendation
from shelfcast.streams.kafka.json_rows import json_rows

LETTERS = [*map(chr, range(130)), *"é€ 🥛"]


def random_frame(rng, size):
    def text():
        return "".join(
            LETTERS[at] for at in rng.integers(len(LETTERS), size=rng.geometric(0.1) - 1)
        )

    def numbers():
        values = rng.normal(size=size) * 10.0 ** rng.integers(-5, 18, size)
        rounded = np.round(values, rng.integers(5))
        edges = [np.nan, np.inf, -np.inf, 1e12, 999.999, 1000, 5e-324, -1.7976931348623157e308]
        neighbours = np.nextafter(rounded, 1e20)
        kinds = [rounded, rounded, values, neighbours, rng.choice(edges, size)]
        return np.choose(rng.integers(5, size=size), kinds) + 0.0

    def whole(low, high):
        return rng.integers(low, high, size) // 10 ** rng.integers(16, size=size)

    makers = {
        pl.Float64: numbers,
        pl.Int64: lambda: whole(-(2**62), 2**62),
        pl.Boolean: lambda: rng.random(size) < 0.5,
        pl.Date: lambda: rng.integers(-700_000, 2_900_000, size),
        pl.Datetime: lambda: whole(-(10**10), 10**11) * rng.choice([1, 1000], size),
        pl.String: lambda: [text() for _ in range(size)],
        pl.List: lambda: [[text() for _ in range(count)] for count in rng.integers(4, size=size)],
    }
    return pl.DataFrame(
        pl.select(
            pl.when(pl.Series(rng.random(size) >= rng.choice([0, 0, 0.3, 1])))
            .then(pl.Series(makers[dtype.base_type()]()).cast(dtype))
            .alias(name)
        ).to_series()
        for name, dtype in columns_of(Recommendation).items()
    )


@pytest.mark.parametrize("seed", range(8))
def test_any_rows_are_spelled_as_polars_spells_them(seed):
    rng = np.random.default_rng(seed)
    whole = random_frame(rng, 400)
    for frame in (whole, whole[7:8], pl.concat([whole[300:], whole[5:9]]), whole.clear()):
        expected = frame.to_struct().struct.json_encode().cast(pl.Binary).to_list()
        assert list(json_rows(Recommendation, frame)) == expected


def test_rows_longer_than_a_block_come_out_whole():
    long = pl.lit("\x01" * 50_000)
    frame = random_frame(np.random.default_rng(0), 3).with_columns(
        order_id=long, model=long, reasons=pl.concat_list([long] * 9)
    )
    rows = map(json.loads, json_rows(Recommendation, frame))
    assert [row["reasons"] for row in rows] == frame["reasons"].to_list()
