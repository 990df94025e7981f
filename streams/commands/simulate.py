"""`shelfcast simulate`."""

import json
from pathlib import Path
from typing import Annotated

import typer


def simulate(
    seed: Annotated[
        int, typer.Option(min=0, help="Draws the chain, missing terms and the stores' luck.")
    ] = 0,
    demand: Annotated[
        Path | None,
        typer.Option(
            metavar="HISTORY",
            exists=True,
            help="Take the last days of a history folder as demand. Default: a simulated chain.",
        ),
    ] = None,
    stores: Annotated[
        int, typer.Option(min=1, help="How many stores to simulate, or to draw from --demand.")
    ] = 20,
    items: Annotated[int, typer.Option(min=1, help="Items in the simulated chain.")] = 100,
    days: Annotated[
        int, typer.Option(min=1, max=730, help="Days that are scored, after 35 of warming up.")
    ] = 28,
    tidy: Annotated[
        bool,
        typer.Option(
            "--tidy", help="Let the oldest stock sell first, and records and trucks be exact."
        ),
    ] = False,
    suppliers: Annotated[
        bool,
        typer.Option(
            "--suppliers",
            help="Simulate suppliers with limits, closed Sundays and a holiday week instead.",
        ),
    ] = False,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="M",
            envvar="SHELFCAST_MODEL",
            help="A bundle from `train`. Default: the starter model.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write an HTML page with plots."),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help='Print {policy: {"cost": ..., ...}} and nothing else.')
    ] = False,
) -> None:
    """Compare ordering policies in a closed loop of deliveries, waste and lost sales."""
    if suppliers and demand:
        raise typer.BadParameter("it runs on the simulated chain only.", param_hint="--suppliers")

    from rich.table import Column, Table

    from shelfcast.models.core.forecasting.forecaster import Forecaster
    from shelfcast.models.offline.history.folder import read_history
    from shelfcast.models.offline.simulation import report as reporting
    from shelfcast.models.offline.simulation.comparison import Scenario, compare
    from shelfcast.models.offline.simulation.mess import MESSY, TIDY
    from shelfcast.models.offline.simulation.supplied import compare_supplied
    from shelfcast.streams.progress import share_bar
    from shelfcast.streams.warehouse.terminal import plain_console

    with share_bar("Simulating") as on_progress:
        history = read_history(demand) if demand else None
        scenario = Scenario(seed, stores, items, days, history, TIDY if tidy else MESSY)
        run = compare_supplied if suppliers else compare
        comparison = run(scenario, Forecaster.load(model), on_progress)

    if as_json:
        print(json.dumps(comparison.summary(), indent=2))
    else:
        console = plain_console()
        console.print(f"{reporting.describe(comparison)}. {comparison.market.mess.describe()}\n")
        headings = (Column(name.replace("_", " "), justify="right") for name in reporting.FORMATS)
        table = Table(Column("policy", no_wrap=True), *headings, box=None)
        for policy, *figures in reporting.totals(comparison).iter_rows():
            table.add_row(policy, *map(format, figures, reporting.FORMATS.values()))
        meanings = Table(Column(no_wrap=True), Column(), box=None, show_header=False)
        for policy, meaning in reporting.policies(comparison).items():
            meanings.add_row(policy, meaning)
        for block in (table, meanings, reporting.verdict(comparison)):
            console.print(block)
            console.print()
        print(f"Plots: {report}" if report else "For plots, add --report simulation.html.")
    if report:
        reporting.report(comparison).write(report)


def register(app: typer.Typer) -> None:
    app.command()(simulate)
