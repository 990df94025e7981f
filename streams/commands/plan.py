"""`shelfcast plan`."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shelfcast.schemas.wording import counted

if TYPE_CHECKING:
    from shelfcast.schemas.history import History

_FEATURES_SHOWN = 8
_CATEGORIES_SHOWN = 20


def plan(
    folder: Annotated[
        Path, typer.Argument(metavar="HISTORY", help="A folder of daily or weekly history.")
    ],
    promotions: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            exists=True,
            dir_okay=False,
            help="A row per promotion: store_id (empty for all), item_id, start, end (exclusive), "
            "price.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="F",
            help="The same rows with p50, p80 and cases (.csv or .parquet). "
            "Totals per item go beside it, as NAME-totals.",
        ),
    ] = None,
    horizon_weeks: Annotated[
        int,
        typer.Option(
            min=0, max=104, help="Read no sales from this long before a promotion starts."
        ),
    ] = 8,
    evaluate_from: Annotated[
        datetime | None,
        typer.Option(
            metavar="DATE",
            formats=["%Y-%m-%d"],
            help="Backtest on the history's own promotions from this day.",
        ),
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="HTML", dir_okay=False, help="The backtest as a page.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the backtest as JSON.")] = False,
) -> None:
    """Quantities for promotions weeks ahead, or a backtest of them."""
    if not (promotions or evaluate_from) or (promotions and not out):
        raise typer.BadParameter("Give --promotions FILE with --out F, or --evaluate-from DATE.")
    if (report or as_json) and not evaluate_from:
        raise typer.BadParameter("--report and --json describe a backtest: add --evaluate-from.")
    from shelfcast.models.offline.history.folder import read_history
    from shelfcast.models.offline.planning.evaluation import evaluate
    from shelfcast.models.offline.planning.promotions import planned_rows
    from shelfcast.models.offline.reports.files import check_table_path, write_table
    from shelfcast.streams.progress import share_bar

    if out:
        check_table_path(out)
    history = read_history(folder, allow_weekly=True)
    if promotions and out:
        print(
            _plan(history, folder, promotions, out, 7 * horizon_weeks),
            file=sys.stderr if as_json else None,
        )
    if evaluate_from:
        with share_bar("Backtesting") as on_progress:
            evaluation = evaluate(history, evaluate_from.date(), 7 * horizon_weeks, on_progress)
        if out and not promotions:
            write_table(planned_rows(evaluation.promotions, evaluation.plan), out)
        if report:
            evaluation.page().write(report)
        if as_json:
            print(json.dumps(evaluation.summary(), indent=2))
        else:
            _show(evaluation.summary())


def _plan(history: "History", folder: Path, file: Path, out: Path, horizon_days: int) -> str:
    from shelfcast.models.offline.planning.planner import plan_promotions
    from shelfcast.models.offline.planning.promotions import (
        planned_rows,
        read_promotions,
        supplier_totals,
    )
    from shelfcast.models.offline.reports.files import write_table
    from shelfcast.streams.progress import share_bar

    rows, columns = read_promotions(file, folder, history)
    with share_bar("Planning") as on_progress:
        result = plan_promotions(history, rows, horizon_days, on_progress)
    totals = out.with_stem(f"{out.stem}-totals")
    write_table(planned_rows(rows[columns], result), out)
    write_table(supplier_totals(rows, result, history), totals)
    notes = [
        f"Planned {counted(rows.height, 'promotion')} from {result.examples:,} past ones: "
        f"{counted(int(result.quantities['cases'].sum()), 'case')}.",
        f"Rows are in {out}, totals per item in {totals}.",
    ]
    if unseen := int((result.quantities["basis"] != "store-item").sum()):
        notes.append(
            f"For {counted(unseen, 'promotion')}, the store-item has no unpromoted sales before "
            "the horizon: check the ids, and see the column basis."
        )
    if not result.list_is_complete:
        notes.append(
            "The list has far fewer promotions than the chain usually runs, so it is read as "
            "partial and promotions do not affect each other."
        )
    return "\n".join(notes)


def _show(summary: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    names = ("accuracy", "over", "under", "p80_coverage", "rule_accuracy")
    table = Table("category", box=None)
    for name in ("promotions", *names):
        table.add_column(name.replace("_", " "), justify="right")
    for row in [summary | {"category": "all"}, *summary["categories"][:_CATEGORIES_SHOWN]]:
        scores = ("-" if row[name] is None else f"{row[name]:.1f}" for name in names)
        table.add_row(Text(row["category"]), f"{row['promotions']:,}", *scores)
    Console().print(table)
    print("Accuracy is 100 x (1 - absolute error / units); the rule is base times past uplift.")
    features = list(summary["features"].items())[:_FEATURES_SHOWN]
    print("Features that mattered:", ", ".join(f"{name} {share:.0%}" for name, share in features))


def register(app: typer.Typer) -> None:
    app.command()(plan)
