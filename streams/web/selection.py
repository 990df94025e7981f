"""What the reader chose to see. All of it is in the address, so any view can be shared."""

from dataclasses import asdict, dataclass, replace
from datetime import date
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from shelfcast.schemas.fields import MAX_TEXT_LENGTH


@dataclass(frozen=True)
class Selection:
    """`store` narrows the whole page. `at`, `item` and `delivery` choose the order that is
    explained. `reason` narrows the exceptions. `more` names the list to show at length."""

    store: str = ""
    at: str = ""
    item: str = ""
    delivery: date | None = None
    reason: str = ""
    more: str = ""

    @classmethod
    def parse(cls, query: str) -> Self:
        given = {name: value[:MAX_TEXT_LENGTH] for name, value in parse_qsl(query)}
        try:
            delivery = date.fromisoformat(given.get("delivery", ""))
        except ValueError:
            delivery = None
        texts = {name: given.get(name, "") for name in ("store", "at", "item", "reason", "more")}
        return cls(delivery=delivery, **texts)

    def link(self, section: str, **changes: Any) -> str:
        chosen = {name: value for name, value in asdict(replace(self, **changes)).items() if value}
        return f"?{urlencode(chosen)}#{section}"

    def order_link(self, store: str, item: str, delivery: date | None = None) -> str:
        return self.link("order", at=store, item=item, delivery=delivery)

    def limit(self, section: str) -> int:
        return 500 if self.more == section else 5
