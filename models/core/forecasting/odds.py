"""Numbers that move a step a day, as far as independent days agree on the direction."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.forecasting.voices import CELLS, GROUPS, PHASES
from shelfcast.models.core.kernels import Bytes, Of, kernel
from shelfcast.models.core.state.columns import Column, Columns

# A day with this many windows has half a say.
_FEW_WINDOWS = 10
# Evidence is remembered for about twenty days.
_FADE = 0.05
# A step is halved where the square of the evidence's t-statistic is this.
_SIGNIFICANT = 8
_PHASE_PACE, _DOUBTED_DAYS = 0.7, 0.5


@dataclass(frozen=True)
class Pace:
    step: float
    # Evidence much smaller than the root of this moves little.
    floor: float
    # The share of what was learnt that outlasts a day.
    memory: float
    bound: float
    # Steps are halved where the evidence varies from day to day by the root of this.
    unrest: float


@kernel
def _pool(
    cells: Bytes,
    gradient: Annotated[Array, Of(np.float64, 2)],
    mass: Annotated[Array, Of(np.float64, 2)],
    first_group: int,
    phases: int,
    sums: Annotated[Array, Of(np.float64, 3, written=True)],
) -> None:
    """The windows with any mass, their gradient and their mass: by cell, and then by group."""
    for window in range(len(cells)):
        for line in (np.int64(cells[window]), first_group + cells[window] // phases):
            for place in range(mass.shape[1]):
                sums[0, line, place] += mass[window, place] > 0
                sums[1, line, place] += gradient[window, place]
                sums[2, line, place] += mass[window, place]


class Odds(Columns):
    """`width` numbers for each group and phase, which add to as many for the whole group.

    A day is one observation however many rows it has, since they share its luck.
    """

    value = Column("value", np.float64)
    # Fading sums of each day's evidence, of its square, and of the days.
    sums = Column("sums", np.float64)
    squares = Column("squares", np.float64)
    days = Column("days", np.float64)

    def __init__(self, stored_as: str, width: int, pace: Pace) -> None:
        super().__init__(stored_as, size=(CELLS + GROUPS) * width)
        self._pace = pace
        self._rates = np.repeat([_PHASE_PACE, 1], [CELLS * width, GROUPS * width])

    def table(self) -> Array:
        """[GROUPS, PHASES, width]"""
        values = self.value.reshape(CELLS + GROUPS, -1)
        found: Array = values[:CELLS].reshape(GROUPS, PHASES, -1) + values[CELLS:, None]
        return found

    def step(self, cells: Array, gradient: Array, mass: Array, share: float) -> None:
        """`gradient` and `mass` are [windows, width], and the ratio of their sums is the day's
        evidence. A shard turns in parts, and each takes its `share` of the step."""
        from river import optim  # A second of scipy, which only midnight needs.

        sums = np.zeros((3, CELLS + GROUPS, mass.shape[1]))
        _pool(cells, gradient, mass, CELLS, PHASES, sums)
        pace, (count, gradients, masses) = self._pace, sums.reshape(3, -1)
        say = share * count / (count + _FEW_WINDOWS * share)
        evidence = np.clip(gradients / (masses + 1e-9), -2, 2)
        self.sums[:] += say * (evidence - _FADE * self.sums)
        self.squares[:] += say * (evidence**2 - _FADE * self.squares)
        self.days[:] += say * (1 - _FADE * self.days)
        # A few days that agree may still be luck.
        mean = self.sums / (self.days + _DOUBTED_DAYS)
        variance = np.maximum(self.squares / (self.days + 1e-9) - mean**2, 0)
        sure = self.sums**2 / (self.sums**2 + _SIGNIFICANT * self.squares + 1e-12)
        descent = self._rates * say * sure * evidence / np.sqrt(self.squares + pace.floor)
        # Evidence that has long pointed one way outweighs its unrest.
        descent /= 1 + variance / (pace.unrest + (_FADE * self.sums) ** 2)
        stepped = optim.SGD(pace.step).step(self.value * pace.memory**say, descent)
        self.value[:] = np.clip(np.asarray(stepped), -pace.bound, pace.bound)
