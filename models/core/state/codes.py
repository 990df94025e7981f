"""The numbers that stand for names in the saved state. Add new ones; never change or reuse one."""

from enum import IntEnum


class Promotion(IntEnum):
    """Three bits of a day's offer. All but the first and the last are a `promo_type`."""

    NONE = 0
    DISCOUNT = 1
    MULTIBUY = 2
    MIX_AND_MATCH = 3
    MEMBER = 4
    MARKDOWN = 5
    # A price below the regular one that nobody called a promotion.
    UNNAMED_CUT = 6


class PriceLayer(IntEnum):
    """A higher one lies over a lower one."""

    REGULAR = 0
    PROMOTION = 1
    MARKDOWN = 2


class ItemStatus(IntEnum):
    ACTIVE = 0
    BLOCKED = 1
    DELISTED = 2


class WeekdayBit(IntEnum):
    MON = 1
    TUE = 2
    WED = 4
    THU = 8
    FRI = 16
    SAT = 32
    SUN = 64


class FeedStatus(IntEnum):
    OK = 0
    CLOSED = 1
    SILENT = 2
    LOW_TRAFFIC = 3
    LUMPED = 4


class Statement(IntEnum):
    """The kinds that have a quota."""

    PRICE = 0
    DISPLAY = 1
    DAY = 2
    UPLIFT = 3


class DraftNeed(IntEnum):
    """A higher one is more urgent."""

    FRESH = 0
    STALE = 1
    TOUCHED = 2


def by_name(codes: type[IntEnum]) -> dict[str, int]:
    """Keyed as events and outputs spell them."""
    return {code.name.lower(): code.value for code in codes}
