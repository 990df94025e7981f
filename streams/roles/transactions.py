"""Open transactions on the feeds, which hide every later message of their partition."""

import logging
from collections.abc import Mapping

import polars as pl

from shelfcast.models.core.alerts import alerts
from shelfcast.models.core.clock import MINUTE, NEVER, STEP
from shelfcast.streams.kafka.cluster import Partition

logger = logging.getLogger(__name__)

# The clients' usual limit for a transaction, and well inside the time from a freeze to its cutoff.
PATIENCE = MINUTE
_NO_ALERTS = pl.DataFrame()


class OpenTransactions:
    """Says how far time may move without passing a message that is written and still hidden.

    A busy transactional feed always has one open, so only those that were open earlier count.
    """

    def __init__(self) -> None:
        # Per partition, the last instant whose messages have all come to light.
        self._clear_at: dict[Partition, int] = {}
        # The end that the partition had when something was first seen hidden, and that instant.
        self._awaited: dict[Partition, tuple[int, int]] = {}
        self._alerted_at: dict[Partition, int] = {}

    def observe(
        self, wall: int, written: Mapping[Partition, int], readable: Mapping[Partition, int]
    ) -> pl.DataFrame:
        """`written` was asked after `wall`, and `readable` after that. Returns alerts."""
        step, messages = wall // STEP * STEP, []
        for key, end in readable.items():
            awaited, since = self._awaited.pop(key, (written[key], wall))
            if end >= written[key]:
                self._clear_at[key] = wall
            elif end >= awaited:
                self._clear_at[key], self._awaited[key] = since, (written[key], wall)
            else:
                self._awaited[key] = awaited, since
                if wall - since > PATIENCE and self._alerted_at.get(key) != step:
                    self._alerted_at[key] = step
                    messages.append(
                        f"An open transaction has hidden {key[0]}:{key[1]} from offset {end} on "
                        "for over a minute, so orders freeze without those events. "
                        "Have its producer commit or abort it."
                    )
                    logger.error(messages[-1])
        if not messages:
            return _NO_ALERTS
        return alerts("open_transaction", pl.DataFrame({"at": step, "message": messages}))

    def settled(self, wall: int) -> int:
        """The instant up to which all is readable, but for what has outlasted the patience."""
        waits = [
            self._clear_at.get(key, NEVER)
            for key, (_, since) in self._awaited.items()
            if wall - since <= PATIENCE
        ]
        return min([wall, *waits])
