"""The grocer's own forecast, from the history's `forecasts` table, as a rival."""

import numpy as np
import polars as pl

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import DAY
from shelfcast.models.offline.simulation.averages import MovingAverage
from shelfcast.models.offline.simulation.baselines import Factors, Rival
from shelfcast.models.offline.simulation.market import SETTLING_DAYS, WARM_UP_DAYS, Market
from shelfcast.schemas.history import STORE_ITEM


def _forecasts(market: Market) -> pl.DataFrame:
    """Those for the market's days, in the order in which they were made."""
    rows = market.history.items.select(STORE_ITEM).with_row_index("row")
    day = pl.col("date").to_physical() - market.first_day
    made = market.history.forecasts.join(rows, on=STORE_ITEM, maintain_order="left")
    made = made.select(pl.col("made_at").to_physical(), "row", "units", day=day)
    return made.filter(pl.col("day").is_between(0, market.days - 1)).sort(
        "made_at", maintain_order=True
    )


def coverage(market: Market) -> float:
    """The share of scored store-item-days whose forecast was made in time for their order."""
    if not (made := _forecasts(market)).height:
        return 0.0
    at, row, day = (made[name].to_numpy() for name in ("made_at", "row", "day"))
    decided = market.midnight(0) + (day - market.lead_time[row]) * DAY + market.freeze[row]
    known = np.zeros(market.demand.shape, bool)
    known[row[at <= decided], day[at <= decided]] = True
    return float(known[:, WARM_UP_DAYS + SETTLING_DAYS :].mean())


class OwnForecast(Rival):
    """Orders on the latest forecast made by the cutoff. The moving average fills its gaps."""

    def __init__(self, market: Market, average: MovingAverage, factors: Factors) -> None:
        super().__init__(market, average, factors)
        self._unread = _forecasts(market)
        self._known = np.full((len(market), market.days + 1), np.nan)

    def expected(self, day: int, moment: int) -> Array:
        market, fallback = self._market, super().expected(day, moment)
        made = self._unread["made_at"].search_sorted(market.midnight(day) + moment, "right")
        new, self._unread = self._unread[:made], self._unread[made:]
        self._known[new["row"].to_numpy(), new["day"].to_numpy()] = new["units"].to_numpy()
        own = self._known[:, np.minimum(day + np.arange(fallback.shape[1]), market.days)]
        return np.where(np.isnan(own), fallback, own)
