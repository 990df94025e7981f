"""Progress bars, on stderr and only on a terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def share_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the share of the work that is done."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(description, total=1)
        yield lambda share: progress.update(task, completed=min(max(share, 0), 1))
