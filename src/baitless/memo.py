"""Remembering what a function gives for the short texts that mail repeats, such as words and style declarations."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def memoised(*, entries: int, longest: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """Like `lru_cache`, but quicker, and bounded in bytes: a text of over `longest` characters is never kept.

    A full cache is emptied. Results are shared, so no caller may change one.
    """

    def decorate(function: Callable[[str], T]) -> Callable[[str], T]:
        class Results(dict[str, T]):
            def __missing__(self, text: str) -> T:
                result = function(text)
                if len(text) <= longest:
                    if len(self) >= entries:
                        self.clear()
                    self[text] = result
                return result

        return Results().__getitem__

    return decorate
