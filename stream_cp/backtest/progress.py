"""A progress bar for long work: on a terminal, in a notebook, and nowhere else."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from stream_cp.plurals import counted

# In a notebook, the bar appears after so long, and is redrawn no more often.
NOTEBOOK_SECONDS = 0.5

# Takes the share that is done, or None if that is unknown, and the number of records so far.
Show = Callable[[float | None, int], None]

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True, force_jupyter=False)


@contextmanager
def progress_bar() -> Iterator[Show]:
    """Gives a function that moves a progress bar. The bar is gone once the work is over."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    with _in_a_notebook() if hasattr(shell, "kernel") else _on_a_terminal() as show:
        yield show


@contextmanager
def _on_a_terminal() -> Iterator[Show]:
    columns = BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
    with Progress(
        *columns, console=stderr, transient=True, redirect_stdout=False, disable=not stderr.is_terminal
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda share, records: bar.update(
            task, total=None if share is None else 1, completed=share, description=counted(records, "record")
        )


@contextmanager
def _in_a_notebook() -> Iterator[Show]:
    """The bar for a notebook. Plain HTML, since Rich's own bar would need ipywidgets."""
    handle: Any = None
    shown_at = time.monotonic()

    def draw(html: str, text: str) -> None:
        nonlocal handle
        bundle = {"text/html": html, "text/plain": text}
        if handle:
            handle.update(bundle, raw=True)
        else:
            handle = sys.modules["IPython.display"].display(bundle, raw=True, display_id=True)

    def show(share: float | None, records: int) -> None:
        nonlocal shown_at
        if time.monotonic() > shown_at + NOTEBOOK_SECONDS:
            shown_at, text = time.monotonic(), counted(records, "record")
            value = "" if share is None else f' value="{share:.3f}"'
            draw(f"<progress{value}></progress> {text}", text)

    try:
        yield show
    finally:
        if handle:
            draw("", "")
