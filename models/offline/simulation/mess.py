"""What goes wrong in a store."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mess:
    freshest: float = 0.4  # the share of units that shoppers take from the newest delivery
    shrink: float = 0.025  # units that vanish unrecorded per unit wanted, on average over items
    scanned: float = 0.7  # the chance that a night's waste of an item is recorded
    short_lines: float = 0.05  # the chance that an order comes halved or, as often, not at all
    count_error: float = 0.1  # the standard deviation, as a share of the stock plus five units
    count_every: int = 7  # days

    def describe(self) -> str:
        if self == TIDY:
            return "The stores are tidy: the oldest sells first, and records and trucks are exact."
        return (
            f"Shoppers take {self.freshest:.0%} of units from the freshest stock, "
            f"{self.shrink:.1%} vanishes unrecorded, {self.scanned:.0%} of waste is scanned, "
            f"counts are about {self.count_error:.0%} off, and {self.short_lines:.0%} of orders "
            "come short."
        )


MESSY, TIDY = Mess(), Mess(freshest=0, shrink=0, scanned=1, short_lines=0, count_error=0)
