"""What the reader chose to see. All of it is in the address, so any view can be shared."""

from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

from shelfcast.schemas.fields import FIRST_DAY, LAST_DAY, MAX_TEXT_LENGTH


@dataclass(frozen=True)
class Selection:
    path: str = "/"
    # Narrows every page. Empty for the whole chain.
    store: str = ""
    # One order. `at` names its store without narrowing the other pages.
    at: str = ""
    item: str = ""
    delivery: date | None = None
    q: str = ""
    reason: str = ""
    # Which of a page's lists, or which of a list's rows.
    show: str = ""
    # The sheet's grouping, and its one group.
    by: str = ""
    group: str = ""
    page: int = 0
    # The decision that was just entered, or `count`.
    sent: str = ""

    @classmethod
    def parse(cls, path: str, query: str) -> Self:
        given = {name: value[:MAX_TEXT_LENGTH] for name, value in parse_qsl(query)}
        chosen: dict[str, Any] = {
            f.name: given.get(f.name, "") for f in fields(cls) if f.type is str
        }
        with suppress(ValueError):
            day = date.fromisoformat(given.get("delivery", ""))
            chosen["delivery"] = min(max(day, FIRST_DAY), LAST_DAY)
        with suppress(ValueError):
            chosen["page"] = int(given.get("page", ""))
        chosen["path"] = path
        return cls(**chosen)

    def parameters(self, *without: str) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if v and k not in ("path", *without)}

    def link(self, **changes: Any) -> str:
        """This view with some changes, from its first page unless another is named."""
        changed = replace(replace(self, page=0, sent=""), **changes)
        return f"{changed.path}?{urlencode(changed.parameters())}".rstrip("?")

    def to(self, path: str, **chosen: Any) -> str:
        """Another page, for the same store."""
        return Selection(path, self.store).link(**chosen)

    def order_link(self, store: str, item: str, delivery: date | None = None) -> str:
        return self.to(
            "/order", at="" if store == self.store else store, item=item, delivery=delivery
        )
