"""Printing text that came from a feed, so that it stays text."""

from rich.console import Console


def plain_console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would otherwise obey."""
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
