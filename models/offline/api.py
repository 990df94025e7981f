"""Forecasts and backtests on data frames, by the same core that serves."""

import tempfile
import warnings
from collections.abc import Sequence
from datetime import date, timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.core.forecasting.single_days import single_days
from shelfcast.models.core.shard.scoring import in_chunks
from shelfcast.models.core.shard.shard import Shard
from shelfcast.models.offline.evaluation import backtest as backtesting
from shelfcast.models.offline.evaluation.stops import day_number, replay_to_stops
from shelfcast.models.offline.history.folder import read_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import STORE_ITEM, TABLES, History

Frame = TypeVar("Frame")
_UNSOLD = "not_yet_sold"
# The online weights learn from this many days, enough for an outside forecast to earn trust.
_LEARNING_DAYS = 56


def forecast(
    sales: Frame, horizon: int = 14, *, model: Path | str | None = None, **tables: Any
) -> Frame:
    """Each store-item's demand on each of `horizon` days, from the day after the last sale.

    `sales` is a polars or pandas frame with the columns of a history's `sales` table, or a whole
    `History`. The other tables go by their names. Rows after the last sale, with empty `units`,
    state planned prices and promotions. `model` is a bundle's folder; by default, the starter.

    >>> import datetime, polars
    >>> days = polars.date_range(datetime.date(2025, 1, 6), datetime.date(2025, 3, 2), eager=True)
    >>> sales = polars.DataFrame({"date": days, "store_id": "s", "item_id": "milk", "units": 20})
    >>> week = forecast(sales, horizon=7)
    >>> week.columns
    ['store_id', 'item_id', 'date', 'mean', 'p50', 'p80']
    >>> week["date"][0], round(week["mean"].mean(), -1)
    (datetime.date(2025, 3, 3), 20.0)
    """
    if not isinstance(horizon, Integral):
        raise ShelfcastError(f"horizon is a whole number of days, not {horizon!r}.")
    if not 1 <= horizon <= HORIZON_DAYS:
        raise ShelfcastError(
            f"horizon is 1 to {HORIZON_DAYS} days. `shelfcast plan` looks further."
        )
    history, last_sale = _history(sales, tables)
    _warn_of_other_ids(history, last_sale)
    forecaster, start = Forecaster.load(model), last_sale + timedelta(1)
    first = max(day_number(start) - _LEARNING_DAYS, day_number(history.first_day))
    # A day's weather arrives as it begins.
    stops = [(first, 23.75), (day_number(start), 0.25)]
    shard, frames = Shard(outputs=False), []
    for stop, rows in replay_to_stops(shard, history, stops):
        shard.scoring.forecaster, world = forecaster, shard.world
        for chunk in in_chunks(rows) if stop == stops[-1] else ():
            days = single_days(shard.forecast(chunk), world.baseline.line_size(chunk))
            ids = pl.DataFrame(world.ids(chunk.repeat(horizon)))
            frames.append(
                ids.with_columns(
                    date=np.tile(np.datetime64(start) + np.arange(horizon), len(chunk)),
                    **{n: v[:, :horizon].ravel().astype(float).round(3) for n, v in days.items()},
                )
            )
    return _like(_given(sales, tables), pl.concat(frames).sort(*STORE_ITEM, "date"))


def backtest(
    sales: Frame,
    start: date | str,
    *,
    days: Sequence[int] = (1, 3),
    hours: Sequence[float] = (0,),
    model: Path | str | None = None,
    **tables: Any,
) -> Frame:
    """What was forecast at `hours` of each day from `start`, beside what then sold.

    The inputs are those of `forecast`. A row is a window of one of the lengths in `days`, with the
    columns of `shelfcast backtest --forecasts`.

    >>> import datetime, polars
    >>> days = polars.date_range(datetime.date(2025, 1, 6), datetime.date(2025, 3, 2), eager=True)
    >>> sales = polars.DataFrame({"date": days, "store_id": "s", "item_id": "milk", "units": 20})
    >>> windows = backtest(sales, "2025-02-24", days=[3]).drop_nulls("actual")
    >>> windows.height, windows["actual"][0], round(windows["mean"].mean(), -1)
    (5, 60.0, 60.0)
    """
    trial, forecaster = _trial(start, hours, days), Forecaster.load(model)
    history, last_sale = _history(sales, tables)
    _warn_of_other_ids(history, last_sale)
    if last_sale < history.last_day:
        raise ShelfcastError(f"sales has empty units after {last_sale}. Leave those rows out.")
    until = forecaster.bundle.manifest.training.get("until", "")
    if model and until > trial.first.isoformat():
        message = f"The model learnt from days up to {until}, so this backtest flatters it."
        warnings.warn(message, stacklevel=2)
    return _like(_given(sales, tables), backtesting.backtest(history, forecaster, trial))


def _warn_of_other_ids(history: History, last_sale: date) -> None:
    """A few ids without sales are new. If most on both sides match none, they are spelt apart."""
    past = history.sales.filter(pl.col("date") <= last_sale)
    for column in STORE_ITEM:
        sold = set(past[column].unique()) | set(history.lines[column].unique())
        catalog = "items" if column == "item_id" else "stores"
        listed = set(getattr(history, catalog)[column])
        for name in TABLES:
            if column not in (table := getattr(history, name)):
                continue
            named = set(table[column].drop_nulls().unique())
            unknown = named - sold - (set() if name == catalog else listed)
            if 2 * len(unknown) > len(named) and 2 * len(sold - named) > len(sold):
                warnings.warn(
                    f"In {name}, {len(unknown):,} of {len(named):,} values of {column} have no "
                    f"sales, such as {min(unknown)!r}. Sales have {min(sold - named)!r}, for "
                    "example. If these mean the same, spell them alike.",
                    stacklevel=3,
                )


def _trial(start: date | str, hours: Sequence[float], days: Sequence[int]) -> backtesting.Trial:
    try:
        first = date.fromisoformat(str(start)[:10])
    except ValueError:
        raise ShelfcastError(f"start {start!r} is no date. Write it as 2025-03-01.") from None
    hours, days = np.ravel(hours).tolist(), np.ravel(days).tolist()
    if not all(isinstance(length, Integral) for length in days):
        raise ShelfcastError(f"days are whole numbers, such as [1, 3], not {days}.")
    if not all(isinstance(hour, Real) for hour in hours):
        raise ShelfcastError(f"hours are numbers, such as [0, 14.5], not {hours}.")
    if not (days and hours and all(0 <= hour < 24 for hour in hours)):
        raise ShelfcastError("Give at least one of days, and hours from 0 to under 24.")
    return backtesting.Trial(first, hours, days)


def _given(sales: Frame, tables: dict[str, Any]) -> Frame:
    return cast(Frame, tables.get("lines")) if sales is None else sales


def _history(sales: Any, tables: dict[str, Any]) -> tuple[History, date]:
    """And the day of its last sale. Frames go through files, to meet the rules that files do."""
    if unknown := sorted(tables.keys() - TABLES.keys()):
        raise TypeError(f"{unknown[0]} is no table. The tables are {', '.join(TABLES)}.")
    if isinstance(sales, History):
        if tables:
            raise TypeError("A History already holds its tables.")
        return sales, sales.last_day
    frames = {n: _polars(n, f) for n, f in {"sales": sales, **tables}.items() if f is not None}
    if "sales" in frames and "units" in frames["sales"].columns:
        frames["sales"] = frames["sales"].with_columns(pl.col("units").is_null().alias(_UNSOLD))
    if not any(frames[name].height for name in frames.keys() & {"sales", "lines"}):
        raise ShelfcastError("sales has no rows, and there are no lines.")
    with tempfile.TemporaryDirectory() as scratch:
        history = _read(Path(scratch), frames, None)
        if not (
            "sales" in frames and _UNSOLD in frames["sales"] and frames["sales"][_UNSOLD].any()
        ):
            return history, history.last_day
        known = _read(Path(scratch), frames, ~pl.col(_UNSOLD))
    if known.sales.height != history.sales.filter(pl.col("date") <= known.last_day).height:
        raise ShelfcastError(
            f"sales has empty units on or before the last sale, {known.last_day}. "
            "Write 0 where nothing sold, and leave out the days of a store that did not report."
        )
    return history, known.last_day


def _read(folder: Path, frames: dict[str, pl.DataFrame], rows: pl.Expr | None) -> History:
    for name, frame in frames.items():
        if _UNSOLD in frame.columns:
            frame = frame if rows is None else frame.filter(rows)
            frame = frame.with_columns(pl.col("units").fill_null(0)).drop(_UNSOLD)
        frame.write_parquet(folder / f"{name}.parquet")
    try:
        return read_history(folder)
    except ShelfcastError as error:
        message = str(error).replace(f"{folder}/", "").replace(str(folder), "The input")
        raise ShelfcastError(message.replace(".parquet", "")) from None


def _polars(name: str, frame: Any) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        frame = frame.lazy().collect()
    elif _is_pandas(frame):
        frame = _from_pandas(name, frame)
    else:
        raise TypeError(f"{name} must be a polars or pandas frame, not {type(frame).__name__}.")
    labels = pl.selectors.categorical() | pl.selectors.enum()
    plain = frame.with_columns(labels.cast(pl.String), pl.selectors.float().fill_nan(None))
    return cast(pl.DataFrame, plain)


def _from_pandas(name: str, frame: Any) -> pl.DataFrame:
    try:
        return pl.from_pandas(frame, include_index=any(frame.index.names))
    except (TypeError, ValueError) as error:
        for column, values in frame.select_dtypes("object", "string").items():
            if len(kinds := sorted({type(value).__name__ for value in values.dropna()})) > 1:
                raise ShelfcastError(
                    f"{name}, column {column!r} mixes {' and '.join(kinds)}. Give it one type."
                ) from None
        raise ShelfcastError(f"{name} cannot be read ({error}).") from None


def _is_pandas(frame: Any) -> bool:
    return type(frame).__module__.partition(".")[0] == "pandas"


def _like(given: Frame, result: pl.DataFrame) -> Frame:
    """The same kind of frame, with ids that join to the caller's own."""
    if isinstance(given, History) or given is None:
        return cast(Frame, result)
    schema = _polars("sales", given).schema
    for name in (name for name in STORE_ITEM if name in schema and schema[name].is_integer()):
        # Another table may have added ids that are no numbers.
        if not (numbers := result[name].cast(schema[name], strict=False)).has_nulls():
            result = result.with_columns(numbers)
    return cast(Frame, result.to_pandas() if _is_pandas(given) else result)
