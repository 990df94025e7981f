"""The page: what needs a look, running promotions, one order, then results and feeds."""

from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from markupsafe import Markup

from shelfcast.models.core.clock import HISTORY_DAYS
from shelfcast.models.core.ordering.reasons import HOLDING
from shelfcast.models.offline.reports.charts import Series, line_chart
from shelfcast.models.offline.reports.page import Figure
from shelfcast.models.offline.reports.render import environment
from shelfcast.streams.warehouse.client import Warehouse
from shelfcast.streams.warehouse.explanation import (
    UnknownOrder,
    clock_label,
    day_label,
    explain,
    local_time,
)
from shelfcast.streams.web import queries
from shelfcast.streams.web.order import FULL_WIDTH, OrderView, Rows, column, order_view
from shelfcast.streams.web.results import Results
from shelfcast.streams.web.selection import Selection

_TEMPLATES = environment(Path(__file__).parent / "templates")
_HEALTHY = ("ok", "closed")


def notice(title: str, text: str) -> str:
    return _TEMPLATES.get_template("notice.html").render(title=title, subtitle=text)


def dashboard(warehouse: Warehouse, selection: Selection, results: Results | None = None) -> str:
    if warehouse.pending_migrations():
        return notice("No tables yet", "`shelfcast run` or `shelfcast replay` creates them.")
    (drafts,) = warehouse.rows(queries.DRAFTS, {"store": selection.store})
    if not drafts["store_items"]:
        where = f" for store {selection.store}" if selection.store else ""
        return notice(f"No recommendations{where}", "They appear here once sales have arrived.")
    stores = warehouse.rows(queries.FEEDS)
    zones = defaultdict(str, {row["store_id"]: row["time_zone"] for row in stores})
    feeds = [row for row in stores if selection.store in ("", row["store_id"])]
    zone = max(feeds, key=lambda row: row["as_of"])["time_zone"] if feeds else "UTC"
    today = local_time(drafts["newest"], zone).date()
    chosen = {"store": selection.store, "reason": selection.reason, "today": today}

    def rows(sql: str, section: str = "") -> Rows:
        return warehouse.rows(sql, chosen | {"limit": selection.limit(section)})

    holds = {row["reason"]: row["orders"] for row in rows(queries.REASONS)}
    promotions = rows(queries.PROMOTIONS, "promotions")
    accuracy, losses = (results or Results()).accuracy_and_losses(warehouse, selection.store, today)
    order, missing = _chosen_order(warehouse, selection)
    return _TEMPLATES.get_template("dashboard.html").render(
        title=f"Store {selection.store}" if selection.store else "All stores",
        subtitle=f"{drafts['store_items']:,} store-items, as of "
        f"{clock_label(drafts['newest'], zone)} ({zone}, {today.year})",
        selection=selection,
        store_ids=sorted(column(stores, "store_id")),
        figures=_figures(drafts, holds.get("", 0), promotions, feeds, _last_week(accuracy, today)),
        exceptions=rows(queries.EXCEPTIONS, "look"),
        holds={reason.value: holds[reason.value] for reason in HOLDING if reason.value in holds},
        promotions=promotions,
        longest_promotion=HISTORY_DAYS,
        order=order,
        missing=missing,
        results=_result_charts(accuracy, losses),
        feeds=feeds,
        healthy=_HEALTHY,
        alerts=rows(queries.ALERTS, "alerts"),
        clock=lambda instant, store: clock_label(instant, zones[store] or zone),
        day_label=day_label,
    )


def _chosen_order(warehouse: Warehouse, selection: Selection) -> tuple[OrderView | None, str]:
    wanted = {"store": selection.at or selection.store, "item": selection.item.strip()}
    found = warehouse.rows(queries.FIND_ORDER, wanted)
    store, item = found[0].values() if found else wanted.values()
    if not store:
        return None, f"No item has the id or name {item!r}."
    try:
        return order_view(warehouse, explain(warehouse, store, item, selection.delivery)), ""
    except UnknownOrder as error:
        return None, str(error)


def _last_week(days: Rows, today: date) -> Rows:
    return [row for row in days if row["day"] >= today - timedelta(7)]


def _figures(
    drafts: dict[str, Any], held: int, promotions: Rows, feeds: Rows, week: Rows
) -> list[Figure]:
    running = promotions[0]["total"] if promotions else 0
    healthy = sum(row["status"] in _HEALTHY for row in feeds)
    figures = [
        Figure("Need a look", f"{held:,}", "orders on hold", "warn" if held else "good"),
        Figure("Promotions", f"{running:,}", "items running now"),
        Figure("Draft orders", f"{drafts['orders']:,}", f"{drafts['case_count']:,} cases"),
        Figure(
            "Sales feeds",
            f"{healthy:,} of {len(feeds):,}",
            "stores report as usual",
            "good" if healthy == len(feeds) else "bad",
        ),
    ]
    if count := sum(column(week, "store_items")):
        covered = sum(row["coverage"] * row["store_items"] for row in week) / count
        note = "of days, last week"
        figures.append(
            Figure("Within the P80", f"{covered:.0%}", note, "warn" if covered < 0.7 else "plain")
        )
    return figures


def _result_charts(accuracy: Rows, losses: Rows) -> list[Markup]:
    charts = {}
    if days := column(accuracy, "day"):
        charts["P80 loss, in units"] = [
            Series(
                "Before correction",
                column(accuracy, "uncorrected_loss"),
                "dashed",
                "orange",
                x=days,
            ),
            Series("Published", column(accuracy, "loss"), "line", "green", x=days),
        ]
    if any(row["waste"] or row["lost"] for row in losses):
        days = column(losses, "day")
        charts["Money a day"] = [
            Series("Waste at cost", column(losses, "waste"), "columns", "red", x=days),
            Series("Lost margin", column(losses, "lost"), "line", "blue", x=days),
        ]
    return [
        line_chart([], series, title, width=FULL_WIDTH // len(charts), height=200)
        for title, series in charts.items()
    ]
