"""Values that several commands take."""

from datetime import datetime

from shelfcast.schemas.errors import ShelfcastError


def parse_moment(flag: str, text: str) -> datetime:
    """Without an offset, it is on each store's own clock."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ShelfcastError(
            f"{flag} {text!r} is no date or time. Write 2025-03-01, 2025-03-01T06:00 "
            "(each store's clock) or 2025-03-01T06:00Z."
        ) from None
