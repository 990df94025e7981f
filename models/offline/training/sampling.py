"""Draws store-items from a replay, and keeps what they then sold."""

import numpy as np

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.demand.world import World


def draw(
    world: World, rows: Array, most: float, rng: np.random.Generator, stress: Array | float = 1
) -> tuple[Array, Array]:
    """Some of `rows`, and the chance that each had. About `most` of all the world's would be drawn:
    the busier ones more often, and by their `stress`."""
    appeal = np.sqrt(world.baseline.usual_level(slice(None)) + 0.2) * stress
    chance = np.minimum(most * appeal[rows] / appeal.sum(), 1)
    chosen = rng.random(len(rows)) < chance
    return rows[chosen], chance[chosen]


class Outcomes:
    """Demand and exposure on each day from `first`."""

    def __init__(self, world: World, first: int) -> None:
        self._world, self._first = world, first
        self._closed: list[tuple[int, Array, tuple[Array, Array]]] = []

    def note_yesterday(self, today: int, rows: Array) -> None:
        if today > self._first:
            world, (verdict, places) = self._world, self._world.judge(rows)
            sold, seen = world.history(rows, verdict, places, world.today(rows, verdict, places))
            self._closed.append((today - 1, rows, (sold[:, 1].copy(), seen[:, 1].copy())))

    def table(self, days: int) -> Array:
        """[2, rows, days]; both 0 on a day that has not closed."""
        table = np.zeros((2, len(self._world.rows), days), np.float32)
        for day, rows, values in self._closed:
            table[:, rows, day - self._first] = values
        return table
