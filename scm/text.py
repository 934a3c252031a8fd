"""Tables and sets as results print them."""

from collections.abc import Iterable, Sequence


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["   ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows]


def braced(names: Iterable[str]) -> str:
    return "{" + ", ".join(sorted(names)) + "}"


def judgement(adjusted: Iterable[str], is_valid: bool, reason: str) -> str:
    return f"{braced(adjusted)} is {'a' if is_valid else 'no'} valid adjustment set: {reason}."


def advice(adjustment_sets: Sequence[Iterable[str]]) -> str:
    if not adjustment_sets:
        return "No set of observed variables removes the bias by adjustment."
    return f"Adjust for {' or '.join(braced(each) if each else 'nothing' for each in adjustment_sets)}."
