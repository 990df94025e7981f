"""Between stores' wall clocks and UTC, by the core's own rules."""

import polars as pl

from shelfcast.models.core.clock import DEFAULT_ZONE, utc_offsets
from shelfcast.schemas.history import LOCAL_TIME


def wall_to_utc(times: pl.Series, store_ids: pl.Series, stores: pl.DataFrame) -> pl.Series:
    return (times - _offsets(times, store_ids, stores, True)).dt.replace_time_zone("UTC")


def utc_to_wall(times: pl.Series, store_ids: pl.Series, stores: pl.DataFrame) -> pl.Series:
    times = times.dt.replace_time_zone(None)
    return times + _offsets(times, store_ids, stores, False)


def _offsets(
    times: pl.Series, store_ids: pl.Series, stores: pl.DataFrame, on_wall_clock: bool
) -> pl.Series:
    placed = stores.drop_nulls("time_zone")
    names = list(dict.fromkeys([DEFAULT_ZONE, *placed["time_zone"]]))
    zones = store_ids.replace_strict(
        placed["store_id"],
        placed["time_zone"].cast(pl.Enum(names)).to_physical(),
        default=0,
        return_dtype=pl.Int64,
    )
    milliseconds = times.cast(LOCAL_TIME).dt.epoch("ms").fill_null(0).to_numpy()
    offsets = utc_offsets(names, zones.to_numpy(), milliseconds, on_wall_clock)
    return pl.Series(offsets).cast(pl.Duration("ms"))
