"""`shelfcast web`."""

from typing import Annotated

import typer

from shelfcast.streams.commands.query import Database


def web(
    db: Database = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8460,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The page has no sign-in.")
    ] = "127.0.0.1",
    allow_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A host name that browsers may use, besides localhost. Repeatable."
        ),
    ] = None,
) -> None:
    """Serve a read-only page: orders that need a look, running promotions, and why."""
    from shelfcast.streams.web.server import PageServer

    with PageServer(db, host, port, allow_name or []) as server:
        if not server.is_private:
            typer.echo(f"Warning: anyone who can reach {host} can read this page.", err=True)
        typer.echo(f"Open {server.url} (Ctrl-C stops it)")
        server.serve_forever()


def register(app: typer.Typer) -> None:
    app.command()(web)
