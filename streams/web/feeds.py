"""How each store's sales feed stands, and the last week's alerts."""

from typing import Any

import polars as pl

from shelfcast.models.offline.reports.page import Figure
from shelfcast.streams.web.paging import Paged, Row
from shelfcast.streams.web.view import IN_STORE, Scope, View, duration_label

_HEALTHY = ("ok", "closed")
_FEEDS = f"SELECT * FROM feed_health WHERE {IN_STORE}"
_ALERTS = f"""
SELECT at, store_id, item_id, message FROM alerts
WHERE at >= {{today:Date}} - 7 AND (store_id IS NULL OR {IN_STORE}) ORDER BY at DESC, alert_id
"""


def _is_healthy(view: View, feed: Row) -> bool:
    """A status is as old as its store's clock, so an old one says nothing about now."""
    return feed["status"] in _HEALTHY and not view.is_stale(feed)


def feeds_figure(view: View) -> Figure:
    if view.is_old:
        return Figure("Sales feeds", duration_label(view.wall - view.as_of), "old", "bad")
    healthy, count = sum(_is_healthy(view, feed) for feed in view.feeds), len(view.feeds)
    note = "stores report as usual"
    return Figure(
        "Sales feeds", f"{healthy:,} of {count:,}", note, "good" if healthy == count else "bad"
    )


def feeds_page(view: View) -> dict[str, Any]:
    feeds = view.scope.rows(_FEEDS)
    for feed in feeds:
        feed["is_healthy"] = _is_healthy(view, feed)
    feeds.sort(key=lambda feed: (feed["is_healthy"], feed["traffic"] or 0, feed["store_id"]))
    return {"feeds": Paged.of(pl.DataFrame(feeds, infer_schema_length=None), view.selection.page)}


def _alerts(scope: Scope) -> pl.DataFrame:
    return scope.frame(_ALERTS)


def alerts_page(view: View) -> dict[str, Any]:
    return {"alerts": Paged.of(view.summed(_alerts, "stored_alerts"), view.selection.page)}
