"""A piece of state, and the hooks by which the shard keeps every piece in step."""

from dataclasses import dataclass
from functools import cached_property

from shelfcast.models.core.arrays import Array
from shelfcast.models.core.state.columns import Columns


@dataclass(frozen=True)
class ClosingRows:
    """Some store-items at their midnight. One value a row."""

    rows: Array
    today: Array
    # The day's demand at the full price, and the share of the day in which it could show.
    # A planner's `uplift` is divided out of it.
    sold: Array
    exposure: Array
    # Whether the store reported the whole day, with times of day.
    reported_by_hour: Array
    marked_down: Array
    uplift: Array


@dataclass(frozen=True)
class ClosingStores:
    """Stores at their midnight. `exposure` is the traffic's verdict, by store and day."""

    stores: Array
    exposure: Array
    reported_by_hour: Array


class Part:
    """It owns the tables and parts in its public attributes. Those of others are private.

    At midnight the hooks run in the order below, each on every part before the next begins.
    Parts take their turns in the order in which they were made.
    """

    @cached_property
    def parts(self) -> list["Part"]:
        """This part and all within it."""
        inner = [member for member in self._owned() if isinstance(member, Part)]
        return [self, *(part for member in inner for part in member.parts)]

    @cached_property
    def tables(self) -> list[Columns]:
        return [each for part in self.parts for each in part._owned() if isinstance(each, Columns)]

    def _owned(self) -> list[object]:
        return [member for name, member in vars(self).items() if not name.startswith("_")]

    def restored(self) -> None:
        """Rebuild whatever is derived from the tables."""

    def stores_added(self) -> None:
        """The tables have grown for new stores."""

    def rows_added(self, rows: Array) -> None:
        """The tables have grown for these new store-items."""

    def learn_day(self, day: ClosingRows) -> None:
        """Read the finished day, which every part still holds as today."""

    def age_rows(self, day: ClosingRows) -> None:
        """Make today yesterday."""

    def age_stores(self, day: ClosingStores) -> None:
        """The same for the stores, after all their rows. Their clocks turn next."""

    def forget_old(self, today: int) -> None:
        """Drop what no store can need again. `today` is the earliest of any store."""
