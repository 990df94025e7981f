"""Which of some models would have done better on a history's last days."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.evaluation.backtest import QUANTILES, Trial, backtest
from shelfcast.models.offline.evaluation.scores import quantile_loss
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History

LEAST_EARLIER_DAYS = 7


def recent_losses(
    history: History, forecasters: Sequence[Forecaster], days: int = 7
) -> list[float]:
    """Each model's mean quantile loss per unit sold, on midnight windows of 1 and 3 days.

    A model that was trained on those days has an unfair edge.
    """
    first = history.last_day - timedelta(days=days - 1)
    if (first - history.first_day).days < LEAST_EARLIER_DAYS:
        raise ShelfcastError(
            f"Comparing models takes {days + LEAST_EARLIER_DAYS} days of history, and there are "
            f"{(history.last_day - history.first_day).days + 1}."
        )
    loss = pl.mean_horizontal(quantile_loss(name, level) for name, level in QUANTILES.items())
    losses = []
    for forecaster in forecasters:
        windows = backtest(history, forecaster, Trial(first, hours=(0,))).drop_nulls("actual")
        if windows["actual"].sum() <= 0:
            raise ShelfcastError(f"Nothing sold from {first}, so models cannot be compared.")
        losses.append(float(windows.select(loss).item()))
    return losses
