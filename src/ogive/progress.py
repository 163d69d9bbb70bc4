"""A progress bar that appears on a terminal once a job has proved slow."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE_SECONDS = 1.0
# Only one bar can own the terminal, so that of a job within a job stays hidden.
_terminal = threading.Lock()


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yields a function to call, from any thread, after each of `total` steps.

    Once the job has ended, by Ctrl-C for one, that function raises, which stops any thread still at work.
    """
    shown = sys.stderr is not None and sys.stderr.isatty() and _terminal.acquire(blocking=False)
    started, lock, done, ended = time.monotonic(), threading.Lock(), 0, False
    bar: Any = None

    def advance() -> None:
        nonlocal bar, done
        with lock:
            if ended:
                raise InterruptedError(description)
            done += 1
            if shown and bar is None and time.monotonic() - started > _PATIENCE_SECONDS:
                from rich.console import Console
                from rich.progress import Progress

                bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
                bar.add_task(description, total=total)
                bar.start()
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

    try:
        yield advance
    finally:
        with lock:
            ended = True
            if bar is not None:
                bar.stop()
        if shown:
            _terminal.release()
