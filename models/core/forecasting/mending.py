"""Where a trained voice gives no number for a row, the seasonal voice speaks in its place."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.briefing import Briefing
from shelfcast.models.core.forecasting.forecast import Forecast
from shelfcast.models.core.forecasting.seasonal import Seasonal
from shelfcast.models.core.forecasting.voices import Voice


def are_unsound(*arrays: Array) -> Array:
    """[rows]: whether any of these, which have rows last, holds a NaN or an infinity."""
    with np.errstate(all="ignore"):
        total = sum(values.sum(axis=tuple(range(values.ndim - 1))) for values in arrays)
    found: Array = ~np.isfinite(total)
    return found


def mend(
    network: Forecast, trees: tuple[Array, Array] | None, brief: Briefing, simple: Seasonal
) -> None:
    """In place. A row with no past is left as it is, since the seasonal voice knows nothing of it.
    That is also how a trial run finds a broken model out."""
    terms = [term.T for term in (network.promotion, network.display, network.own, network.chain)]
    said = [network.quantiles.T, network.daily.T, *terms, *(trees or ())]
    rows = np.flatnonzero(are_unsound(*said))
    if not len(rows := rows[brief.exposure[:, rows].any(axis=0)]):
        return
    spread = simple.spread(simple.plain * brief.is_open)
    voice = Voice(simple.daily * brief.is_open, spread, brief.is_open)
    instead = [voice.quantiles(), voice.daily, *[np.ones_like(spread)] * len(terms)]
    instead += [simple.daily, spread] if trees else []
    for values, plain in zip(said, instead, strict=True):
        values[..., rows] = plain[: len(values), ..., rows]
