"""Learns whom to trust and how far to move each quantile, from forecasts frozen at midnight.

Weights are exponential in the gradient of river's quantile loss, with a rate for each that falls
with its evidence's variance, as in Bernstein online aggregation (Wintenberger 2017,
arXiv:1404.1356). A last weight chooses between all that was learnt and no correction at all.
"""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.forecast import LEVELS, level_index
from shelfcast.models.core.forecasting.odds import Odds, Pace
from shelfcast.models.core.forecasting.voices import (
    NETWORK,
    OLD_OUTSIDE,
    OUTSIDE,
    PHASES,
    VOICES,
    Panel,
)
from shelfcast.models.core.kernels import (
    HALVES,
    ByteTable,
    Floats,
    FloatTable,
    HalfTable,
    Int32s,
    Ints,
    OutFloats,
    OutInt32Table,
    OutInts,
    kernel,
)
from shelfcast.models.core.state.columns import Column, Columns, Per
from shelfcast.models.core.state.part import Part

# The lengths in days of a row's open windows. Each stays a day longer, for sales that come late.
SPANS = (1, 1, 3)
_JUDGED = [level_index(0.5), level_index(0.8)]
# What a window keeps at the judged levels: these two, then each voice.
_UNCORRECTED, _UNSHIFTED, _FIRST_VOICE = range(3)
_RIVALS = _FIRST_VOICE + len(VOICES)
# A voice that the model gives no weight starts with this much in what is learnt.
_LEAST_PRIOR = 0.02
_FIRST_FAITH = 1.0  # in log odds
_LEAST_SEEN = 0.7
# An item counts by its units up to this many times its group's median, taken as at least so many.
_MOST_TIMES_USUAL, _FEW_UNITS = 10, 10


class _Windows(Columns):
    opened = Column("opened", np.int32, len(SPANS), -1)
    open_days = Column("open_days", np.uint8, len(SPANS))
    cell = Column("cell", np.uint8, len(SPANS))
    # Forecasts are stored as shares of `scale`. A voice that was silent is NaN.
    scale = Column("scale", np.float32, len(SPANS))
    learnt = Column("learnt", np.float16, len(SPANS) * len(LEVELS))
    rivals = Column("rivals", np.float16, len(SPANS) * _RIVALS * len(_JUDGED))

    def by_place(self, name: str) -> Array:
        return self[name].reshape(len(self), len(SPANS), -1)


class Trust(Part):
    """A `prior` is the model's own weights, [GROUPS, PHASES, VOICES]."""

    def __init__(self) -> None:
        self.windows = _Windows("trust_windows", Per.STORE_ITEM)
        self.voices = Odds("voice_odds", len(VOICES), Pace(1.3, 0.05, 0.995, 6, 0.3))
        # In spreads: each quantile of one day, then of several days.
        self.shifts = Odds("quantile_shifts", 2 * len(LEVELS), Pace(0.22, 0.1, 0.99, 3, 0.015))
        self.faith = Odds("learning_odds", 1, Pace(1, 0.003, 0.99, 3, np.inf))

    def shares(self, panel: Panel, prior: Array) -> dict[int, Array]:
        """As `Panel.shares` gives them."""
        faith = self._faith()
        return panel.shares((self._weights(prior), faith), (prior, 1 - faith))

    def believed_shifts(self) -> Array:
        """As `Panel.ordered` takes them."""
        shifts: Array = self.shifts.table() * self._faith()
        return shifts

    def _faith(self) -> Array:
        share: Array = 1 / (1 + np.exp(-_FIRST_FAITH - self.faith.table()))
        return share

    def _weights(self, prior: Array) -> Array:
        odds = self.voices.table()
        # Only today is judged. If its forecast is always old, the later days' newer ones never are.
        odds[..., OUTSIDE] += np.maximum(odds[..., OLD_OUTSIDE], 0)
        weights: Array = np.where(prior > 0, prior, _LEAST_PRIOR) * np.exp(odds)
        return weights

    def freeze(self, rows: Array, turns: Array, panel: Panel, prior: Array, today: Array) -> None:
        """Open the windows whose turn it is. `turns` spreads the rows over the days."""
        panel, windows = panel.first(max(SPANS)), self.windows
        mixed = panel.mix(panel.shares((self._weights(prior), 1)))[0]
        rivals = np.full((_RIVALS, len(_JUDGED), *panel.daily.shape), np.nan, np.float32)
        rivals[_UNCORRECTED] = panel.uncorrected(prior)[_JUDGED]
        rivals[_UNSHIFTED] = mixed[_JUDGED]
        rivals[_FIRST_VOICE + NETWORK] = panel.quantiles[_JUDGED]
        for number, voice in panel.others.items():
            # A voice answers for a forecast only as far as it had a say.
            pull = np.minimum(voice.say, 1) * (voice.quantiles()[_JUDGED] - mixed[_JUDGED])
            rivals[_FIRST_VOICE + number] = np.where(voice.say, mixed[_JUDGED] + pull, np.nan)
        learnt = panel.ordered(mixed, self.shifts.table())
        forecasts = {"learnt": learnt, "rivals": rivals.reshape(-1, *panel.daily.shape)}
        for place, span in enumerate(SPANS):
            due = np.flatnonzero((turns + today + place) % (span + 1) == 0)
            where, scale = (rows[due], place), learnt[-1, span - 1, due] + 1e-3
            windows.opened[where], windows.scale[where] = today[due], scale
            windows.open_days[where] = panel.is_open[:span, due].sum(axis=0)
            windows.cell[where] = panel.cell[0, due]
            for name, values in forecasts.items():
                windows.by_place(name)[where] = np.minimum(values[:, span - 1, due] / scale, 1e3).T

    def learn(self, rows: Array, today: Array, sold: Array, exposure: Array) -> None:
        """From the windows that have closed. `sold` and `exposure` are in lag order."""
        owners, places, demand, pace = self._close(rows, today, sold, exposure)
        if not len(owners):
            return
        windows, share = self.windows, len(rows) / len(self.windows)
        cells, scale = windows.cell[owners, places], windows.scale[owners, places, None]
        unit = _units(pace, cells // PHASES)
        scale, demand = scale / unit[:, None], demand / unit
        learnt, rivals = (windows.by_place(n)[owners, places] * scale for n in ("learnt", "rivals"))
        rivals = rivals.reshape(len(owners), _RIVALS, -1)
        slopes, judged = _slopes(demand, learnt, LEVELS), learnt[:, _JUDGED]
        loss = (slopes[:, _JUDGED] * (judged - demand[:, None])).sum(axis=1, keepdims=True) + 1e-6
        # Only a window of one day lies in one phase.
        one_day = (np.array(SPANS) == 1)[places, None]

        gaps = rivals[:, _FIRST_VOICE:] - rivals[:, [_UNSHIFTED]]
        by_voice = np.einsum("nvl,nl->nv", gaps, slopes[:, _JUDGED])
        speaks = ~np.isnan(by_voice) & one_day
        self.voices.step(cells, np.where(speaks, by_voice, 0), loss * speaks, share)

        faith, uncorrected = self._faith().ravel()[cells, None], rivals[:, _UNCORRECTED]
        served = _slopes(demand, faith * judged + (1 - faith) * uncorrected, LEVELS[_JUDGED])
        by_faith = (served * (judged - uncorrected)).sum(axis=1, keepdims=True)
        self.faith.step(cells, by_faith, loss, share)

        # A quantile near 0 covers every empty window whatever its shift, and has no say.
        spread = learnt[:, [level_index(0.9)]] - learnt[:, [level_index(0.2)]]
        say = np.sqrt(np.minimum(learnt, spread))
        mass = np.hstack([say * one_day, say * ~one_day])
        by_level = np.tile(slopes / np.sqrt(LEVELS * (1 - LEVELS)), 2)
        self.shifts.step(cells, by_level * mass, mass, share)

    def _close(self, rows: Array, today: Array, sold: Array, exposure: Array) -> list[Array]:
        """The row, place and demand of each window that has ended with its shelf mostly stocked,
        and what that row sells in a day."""
        windows, most = self.windows, len(rows) * len(SPANS)
        (owners, places), demand = np.empty((2, most), np.int64), np.empty(most, np.float32)
        stored = (windows.learnt.view(np.uint16), HALVES, windows.open_days, windows.opened)
        count = _close_windows(rows, today, sold, exposure, *stored, owners, places, demand)
        pace = sold.sum(axis=1) / (exposure.sum(axis=1) + 1e-3)
        return [rows[owners[:count]], places[:count], demand[:count], pace[owners[:count]]]


@kernel
def _close_windows(
    rows: Ints,
    today: Int32s,
    sold: FloatTable,
    exposure: FloatTable,
    learnt: HalfTable,
    halves: Floats,
    open_days: ByteTable,
    opened: OutInt32Table,
    owners: OutInts,
    places: OutInts,
    demand: OutFloats,
) -> int:
    """`owners` are places in `rows`. Returns the number of windows."""
    count, levels = 0, learnt.shape[1] // len(SPANS)
    for place, span in enumerate(SPANS):
        for late in range(2):
            for n in range(len(rows)):
                row, days = rows[n], open_days[rows[n], place]
                if opened[row, place] != today[n] - span - late or not days:
                    continue
                units = seen = forecast = np.float32(0)
                for lag in range(1 + late, 1 + late + span):
                    units, seen = units + sold[n, lag], seen + exposure[n, lag]
                for level in range(place * levels, (place + 1) * levels):
                    forecast += halves[learnt[row, level]]
                # A single forecast that is no number would spoil all that was learnt, for good.
                if np.isfinite(forecast) and seen > _LEAST_SEEN * days:
                    opened[row, place], owners[count], places[count] = -1, n, place
                    # Busy windows are the ones that sell out, so leaving those out would be a bias.
                    demand[count], count = units * np.float32(days) / seen, count + 1
    return count


def _units(pace: Array, groups: Array) -> Array:
    """What to divide each window by. An item that dwarfs its group, as one that sells in grams
    does, would teach all the rest its own errors. The further out it is, the more it counts as an
    ordinary one."""
    times = np.empty_like(pace)
    for group in np.unique(groups):
        members = groups == group
        times[members] = pace[members] / max(np.median(pace[members]), _FEW_UNITS)
    unit: Array = np.maximum(np.minimum((times / _MOST_TIMES_USUAL) ** 2, times), 1)
    return unit


def _slopes(demand: Array, quantiles: Array, levels: Array) -> Array:
    from river.optim.losses import Quantile  # A second of scipy, which only midnight needs.

    pairs = zip(levels, quantiles.T, strict=True)
    return np.column_stack([Quantile(level).gradient(demand, values) for level, values in pairs])
