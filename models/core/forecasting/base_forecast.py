"""The ensemble's forecast of whole days, which is blind to today's sales, in its stored form.

It stands until midnight, a change of plan or a late sale. The light step brings in today's sales.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.clock import HORIZON_DAYS
from shelfcast.models.core.forecasting.forecast import LEVELS
from shelfcast.models.core.forecasting.mending import are_unsound
from shelfcast.models.core.kernels import Floats, Of, OutCube, kernel
from shelfcast.models.core.state.columns import Column, Columns

# Whatever they leave unexplained is the calendar's.
CAUSES = ("promotion", "display", "own", "chain")
OF_OFFER = (
    "spread",  # from today's P20 to its P80, over its mean
    "cut",
    "promoted_days",  # how many days from today the offer stays a promotion
    "cut_days",
)
# What the light step knows of a row. None that it reads depends on a price or display that has yet
# to start, but for `cut_days`, which can only add demand.
TRAITS = (
    "opening_units",  # a whole day's under the offer that it opened with, in `scale`s
    "opening_share",  # the part of the day that this offer lasts, or 0 if no other follows
    *OF_OFFER,
    *(f"later_{name}" for name in OF_OFFER),  # of the one that follows
    "was_promoted",
    "known_days",
    "in_pieces",
)
# Units are stored as 16-bit logs, in steps of 0.02%, up to some 23,000 times the `scale`. An item
# that sells only on promotion has next to no baseline, and needs that much for its totals.
_STEPS_PER_LOG, _FINEST = np.float32(5_100), np.float32(1 / 16)
_STEPS_PER_CAUSE_LOG = np.float32(32)
_UNITS = np.exp(np.arange(2**16, dtype=np.float32) * (1 / _STEPS_PER_LOG)) - 1
_LINES = len(LEVELS) + 1


class BaseForecasts(Columns):
    # What it was made from, in short; 0 once it is known to be out of date.
    stamp = Column("stamp", np.uint32)
    baseline = Column("baseline", np.float32)
    units = Column("units", np.uint16, _LINES * HORIZON_DAYS)
    causes = Column("causes", np.int8, len(CAUSES) * HORIZON_DAYS)
    traits = Column("traits", np.float16, fields=TRAITS)

    def read(self, rows: Array) -> "BaseForecast":
        return BaseForecast(
            *(self[field.name].take(rows, axis=0) for field in fields(BaseForecast))
        )

    def write(self, rows: Array, base: "BaseForecast", stamps: Array) -> None:
        for name, values in (vars(base) | {"stamp": stamps}).items():
            self[name][rows] = values


def scale_of(baseline: Array) -> Array:
    """No planned price moves it, so rounding never turns a rise into a fall."""
    scale: Array = baseline + np.float32(1)
    return scale


@dataclass(frozen=True)
class BaseForecast:
    """Arrays have rows first, as in `BaseForecasts`."""

    baseline: Array
    units: Array
    causes: Array
    traits: Array

    @classmethod
    def packed(
        cls, baseline: Array, lines: Array, causes: Array, traits: Mapping[str, Array]
    ) -> "BaseForecast":
        """`lines` is [LEVELS and the mean, days, rows], which it overwrites. A quantile's line has
        today's value and then running totals from tomorrow. `causes` is [CAUSES, days, rows]."""
        lines /= scale_of(baseline) * _FINEST
        # Whole numbers cannot hold a NaN. One in the baseline makes the whole row read as NaN.
        if (unsound := are_unsound(lines, causes)).any():
            baseline = np.where(unsound, np.float32("nan"), baseline)
            lines[..., unsound], causes = 0, np.where(unsound, np.float32(1), causes)
        logs = np.log(np.maximum(lines, 0, out=lines) + 1, out=lines)
        return cls(
            baseline,
            _rows_first(logs * _STEPS_PER_LOG, np.uint16),
            _rows_first(np.log(causes) * _STEPS_PER_CAUSE_LOG, np.int8),
            np.stack([traits[name] for name in TRAITS], axis=1).astype(np.float16),
        )

    def of(self, places: Array | slice) -> "BaseForecast":
        return BaseForecast(*(values[places] for values in vars(self).values()))

    def put(self, places: Array, other: "BaseForecast") -> None:
        for name, values in vars(other).items():
            getattr(self, name)[places] = values

    def trait(self) -> dict[str, Array]:
        return dict(zip(TRAITS, np.ascontiguousarray(self.traits.T, np.float32), strict=True))

    def cause_logs(self, days: int = HORIZON_DAYS) -> Array:
        """[CAUSES, days, rows]"""
        codes = self.causes.reshape(-1, len(CAUSES), HORIZON_DAYS)[..., :days]
        logs: Array = np.multiply(codes.transpose(1, 2, 0), 1 / _STEPS_PER_CAUSE_LOG, order="C")
        return logs

    def steps(self, days: int = HORIZON_DAYS) -> tuple[Array, Array]:
        """What each day adds to each quantile, [LEVELS, days, rows], and its mean, [days, rows]."""
        lines = self._units(self.units.reshape(-1, _LINES, HORIZON_DAYS)[..., :days])
        for day in range(days - 1, 1, -1):
            lines[:-1, day] -= lines[:-1, day - 1]
        return lines[:-1], lines[-1]

    def mean_today(self) -> Array:
        units: Array = self._units(self.units[:, None, None, -HORIZON_DAYS])[0, 0]
        return units

    def _units(self, codes: Array) -> Array:
        units = np.empty((*codes.shape[1:], len(codes)), np.float32)
        _decode(codes, _UNITS, scale_of(self.baseline) * _FINEST, units)
        return units


@kernel
def _decode(
    codes: Annotated[Array, Of(np.uint16, 3)], table: Floats, scale: Floats, out: OutCube
) -> None:
    for line in range(out.shape[0]):
        for day in range(out.shape[1]):
            for row in range(len(scale)):
                out[line, day, row] = table[codes[row, line, day]] * scale[row]


def _rows_first(values: Array, dtype: type[np.integer]) -> Array:
    """Rounded, and flat but for the rows."""
    limits = np.iinfo(dtype)
    whole = np.rint(values, out=values).clip(limits.min, limits.max, out=values).astype(dtype)
    return np.ascontiguousarray(whole.reshape(-1, values.shape[-1]).T)
