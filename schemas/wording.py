"""Phrases that messages share."""


def counted(count: int, noun: str) -> str:
    """As in "1 store" and "1,200 stores"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
