"""How a caller watches the work: the command line draws bars, and the flows make each step a task."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Observer:
    def step(self, name: str, work: Callable[[], T]) -> T:
        return work()

    def progress(self, done: int, total: int) -> None:
        """Of the step that is running."""
