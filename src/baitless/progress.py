"""How long work reports back. The library never prints; the command line passes a subclass that does."""

from collections.abc import Iterator
from contextlib import contextmanager


class Task:
    """One piece of long work."""

    def advance(self, amount: float = 1, status: str | None = None) -> None:
        """Count `amount` more as done, and show `status` beside the bar."""


class Progress:
    """Reports nothing. Subclass it to watch a build or a training run."""

    @contextmanager
    def task(self, description: str, total: float | None = None, completed: float = 0) -> Iterator[Task]:
        yield Task()

    def note(self, text: str) -> None:
        """Something the user will want to know."""

    def warn(self, text: str) -> None:
        """Something the user may have to act on."""


SILENT = Progress()
