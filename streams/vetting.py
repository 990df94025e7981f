"""Compares a candidate model with the active one before it may take its place."""

from datetime import timedelta
from pathlib import Path

from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.forecasting.bundle import Bundle
from shelfcast.models.core.forecasting.forecaster import Forecaster
from shelfcast.models.offline.evaluation.model_comparison import LEAST_EARLIER_DAYS, recent_losses
from shelfcast.models.offline.history.folder import read_history
from shelfcast.schemas.errors import ShelfcastError
from shelfcast.schemas.history import History
from shelfcast.streams.warehouse import history as stored
from shelfcast.streams.warehouse.client import Warehouse

_DAYS = 7
# A week is a small sample, so a difference within this share counts as a tie.
_TOLERANCE = 0.02


def vet(candidate: Bundle, active: Bundle, folder: Path | None) -> str:
    """Raises if the candidate is worse. Otherwise returns a sentence on how they compare."""
    history = read_history(folder) if folder else _stored_history()
    if history is None:
        return "ClickHouse holds under two weeks of closed days, so the models were not compared."
    new, old = recent_losses(history, [Forecaster(candidate), Forecaster(active)], _DAYS)
    verdict = (
        f"In the {_DAYS} days to {history.last_day}, the quantile loss of {candidate.name} "
        f"is {new:.4g}, and that of the active {active.name} is {old:.4g}."
    )
    if not new <= old * (1 + _TOLERANCE):
        raise ShelfcastError(f"Refused as worse. {verdict} Train again, or add --force.")
    return verdict


def _stored_history() -> History | None:
    try:
        with Warehouse.open(None) as warehouse:
            if warehouse.pending_migrations():
                return None
            days = warehouse.frame("SELECT DISTINCT day FROM closed_days ORDER BY day")["day"]
            if len(days) < _DAYS + LEAST_EARLIER_DAYS:
                return None
            return stored.read_history(warehouse, days[-1] - timedelta(_DAYS + HISTORY_DAYS))
    except ShelfcastError as error:
        raise ShelfcastError(
            "The models cannot be compared on ClickHouse's recent days. Give a folder with "
            f"--history, or go without with --force. ({error})"
        ) from None
