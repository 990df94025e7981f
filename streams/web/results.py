"""The last weeks' accuracy and losses. In a large chain they take seconds, so they are kept."""

from dataclasses import dataclass, field
from datetime import date

from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.web import queries
from shelfcast.streams.web.order import Rows


@dataclass
class Results:
    """They change only when days close, and then the table's size changes too."""

    _stamp: object = None
    _by_store: dict[str, tuple[Rows, Rows]] = field(default_factory=dict)

    def accuracy_and_losses(
        self, warehouse: Warehouse, store: str, today: date
    ) -> tuple[Rows, Rows]:
        stamp = (today, warehouse.rows(queries.CLOSED_DAYS_STAMP))
        if stamp != self._stamp:
            self._stamp, self._by_store = stamp, {}
        if store not in self._by_store:
            chosen = {"store": store, "today": today}
            accuracy = warehouse.rows(queries.ACCURACY, chosen)
            self._by_store[store] = accuracy, warehouse.rows(queries.LOSSES, chosen)
        return self._by_store[store]
