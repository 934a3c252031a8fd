"""The one exception that bad input raises, and the phrases that its messages share."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice


@dataclass(frozen=True, slots=True)
class Place:
    """A position in a text, counted from 1."""

    line: int
    column: int | None = None
    source: str | None = None

    def __str__(self) -> str:
        parts = [self.source, f"line {self.line}", self.column and f"column {self.column}"]
        return ", ".join(str(part) for part in parts if part)


class SCMError(ValueError):
    """A model, a question or a file that cannot give a right answer."""


def error_at(place: Place | None, message: str) -> SCMError:
    return SCMError(f"{place}: {message}" if place else message)


def listing(items: Iterable[object], most: int = 12) -> str:
    """The items with commas between them, cut short after `most`."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))


def suggestion(name: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name or, failing that, lists them."""
    folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).casefold(), folded, n=1)
    if close:
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Expected one of: {listing(folded.values())}".removesuffix(".") + "." if folded else "There are none."


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    return f"unknown {kind} {name!r}. {suggestion(name, known)}"
