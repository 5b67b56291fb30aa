"""Progress on standard error: a bar on a terminal, and in a log a line for each tenth."""

import contextlib
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn


@contextlib.contextmanager
def progress(total: int, done: int, things: str, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with the count so far."""
    console = Console(stderr=True, quiet=not shown)
    columns = BarColumn(), MofNCompleteColumn(), things, TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True)
    task = bar.add_task("", total=total, completed=done)

    def reach(count: int) -> None:
        if not console.is_terminal and 10 * count // total > 10 * bar.tasks[0].completed // total:
            console.out(f"{count:,} of {total:,} {things}")
        bar.update(task, completed=count)

    with bar if console.is_terminal else contextlib.nullcontext():
        yield reach
