"""`shelfcast web`."""

from typing import Annotated

import typer

from shelfcast.streams.commands.query import Database


def web(
    db: Database = None,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 takes any free port.")] = 8460,
    host: Annotated[
        str, typer.Option(help="The address to listen on. The page has no sign-in of its own.")
    ] = "127.0.0.1",
    allow_name: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A host name that browsers may use, besides localhost. Repeatable."
        ),
    ] = None,
    write: Annotated[
        bool, typer.Option("--write", help="Let people settle orders and enter counts.")
    ] = False,
    user_header: Annotated[
        str | None,
        typer.Option(metavar="HEADER", help="The header in which a sign-in proxy names the user."),
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="That proxy's address or network. Repeatable."),
    ] = None,
) -> None:
    """Serve the page: held orders, order sheets, promotions, and why each order is what it is."""
    from shelfcast.streams.web.access import Access, is_loopback
    from shelfcast.streams.web.server import PageServer

    access = Access.of(host, allow_name or [], write, user_header, trusted_proxy or [])
    server = PageServer(db, host, port, access)
    if not is_loopback(host):
        typer.echo(f"Warning: anyone who can reach {host} can read this page.", err=True)
    typer.echo(f"Open {server.url} (Ctrl-C stops it)")
    server.serve()


def register(app: typer.Typer) -> None:
    app.command()(web)
