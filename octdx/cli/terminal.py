"""Writes to the user's terminal. Markup is off, so that brackets in a path or a name stay text."""

from collections.abc import Callable, Iterable
from functools import partial

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from octdx.errors import OctdxError
from octdx.pipeline.observer import Observer

_console = partial(Console, markup=False, highlight=False, emoji=False)


def show(content: RenderableType = "", style: str | None = None) -> None:
    _console().print(content, style=style, soft_wrap=isinstance(content, str))


def show_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        _console(stderr=True).print(warning, style="yellow", soft_wrap=True)


def show_error(error: OctdxError, title: str = "Error") -> None:
    where = f"\n  in {error.file}" if error.file else ""
    _console(stderr=True).print(f"{title}: {error}{where}", style="red", soft_wrap=True)


class ProgressBars(Observer):
    """A bar for each step, on standard error, and only on a terminal."""

    def step[T](self, name: str, work: Callable[[], T]) -> T:
        console = _console(stderr=True)
        columns = TextColumn(f"{name:<10}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, disable=not console.is_terminal) as self._bars:
            self._task = self._bars.add_task(name, total=None)
            result = work()
            self.progress(1, 1)
            return result

    def progress(self, done: int, total: int) -> None:
        self._bars.update(self._task, completed=done, total=total)
