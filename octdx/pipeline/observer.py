"""How a caller watches the work: the command line draws bars, and the flows make each step a task."""

from collections.abc import Callable


class Observer:
    """An observer that shows nothing."""

    def step[T](self, name: str, work: Callable[[], T]) -> T:
        """Do one step's work, and return its result."""
        return work()

    def progress(self, done: int, total: int) -> None:
        """Report the progress of the running step."""
