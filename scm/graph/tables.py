"""Edge lists and adjacency matrices, as CSV."""

import csv
import io
import math
from typing import Any

from scm.errors import Place, SCMError, error_at, listing
from scm.graph.structure import ROLES, SPELLINGS, as_edge, lookalikes
from scm.storage import from_cell

Row = tuple[int, list[str]]  # with its line

_HEADINGS = [("from", "to"), ("source", "target"), ("cause", "effect"), ("parent", "child"), ("tail", "head")]
_MARK_HEADINGS = ("mark", "type", "edge", "e")
_TRUTHS = {"": 0, "false": 0, "true": 1}


def parse(text: str) -> dict[str, Any]:
    """The keywords of a graph."""
    # The separator is the one that splits most lines: a title may hold a comma, and so may a decimal.
    rows = max(
        (_rows(text, separator) for separator in "\t;|,"), key=lambda rows: sum(len(cells) > 1 for _, cells in rows)
    )
    for at, (_, cells) in enumerate(rows[:20]):
        folded = [cell.casefold() for cell in cells]
        if ends := next((pair for pair in _HEADINGS if set(pair) <= set(folded)), None):
            if not cells[0] and len(rows) - at == len(cells) and {c[0] for _, c in rows[at + 1 :]} == {*cells[1:]}:
                break  # It is a matrix whose nodes have such names.
            mark = next((place for place, cell in enumerate(folded) if cell in _MARK_HEADINGS), None)
            return _edge_list(rows[at + 1 :], folded.index(ends[0]), folded.index(ends[1]), mark)
    titles = next((at for at, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    if found := _matrix(rows[titles:]):
        return found
    return _bare_edges(rows[titles:])


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=separator != "\t")
    try:
        rows = [(reader.line_num, [from_cell(cell.strip()) for cell in cells]) for cells in reader]
    except csv.Error:
        return []
    rows = [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith("sep=")]
    used = sorted({at for _, cells in rows for at, cell in enumerate(cells) if cell})
    return [(line, cells[used[0] : used[-1] + 1]) for line, cells in rows]


def _edge_list(rows: list[Row], tail: int, head: int, mark: int | None) -> dict[str, Any]:
    graph: dict[str, Any] = {"edges": [], "nodes": [], **{role: [] for role in ROLES}}
    declared: set[str] = set()
    for line, cells in rows:
        cell = dict(enumerate(cells))
        a, b, spelling = (cell.get(at, "") for at in (tail, head, mark))  # type: ignore[arg-type]
        words = spelling.casefold().split()
        if len(cells) <= max(tail, head) or not a or (not b and not set(words) <= set(ROLES)):
            raise error_at(Place(line), f"expected two nodes, or one with an empty target, but got {listing(cells)}")
        if b and spelling and spelling.lower() not in SPELLINGS:
            raise error_at(Place(line), f"expected a mark such as --> or <->, but got {spelling!r}")
        graph["nodes"] += [a, b][: 1 + bool(b)]
        graph["edges"] += [as_edge((a, spelling.lower() or "-->", b))] if b else []
        for role in () if b else words:
            graph[role].append(a)
        declared |= set() if b else {a}
    for group in lookalikes(graph["nodes"]):
        if not declared.issuperset(group):
            raise SCMError(
                f"{' and '.join(map(repr, group))} look like one node. Spell them alike or, if they differ, "
                "give each a row with an empty target"
            )
    return graph


def _bare_edges(rows: list[Row]) -> dict[str, Any]:
    """Without a known heading, the first row is an edge if it has a mark or shares a node with another."""
    first = rows[0][1] if rows else []
    if len(first) == 3 and (marks := [at for at in (1, 2) if first[at] in SPELLINGS]):
        return _edge_list(rows, 0, 3 - marks[0], marks[0])
    if {len(cells) for _, cells in rows} == {2} and any(cell in first for _, cells in rows[1:] for cell in cells):
        return _edge_list(rows, 0, 1, None)
    raise error_at(
        Place(rows[0][0] if rows else 1),
        "expected an edge list under the heading from,to, or a square matrix of numbers under the nodes' names, "
        f"but the first row is {listing(first) or 'missing'}",
    )


def _number(cell: str) -> float | None:
    try:
        value = _TRUTHS[cell.lower()] if cell.lower() in _TRUTHS else float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _matrix(rows: list[Row]) -> dict[str, Any] | None:
    """None if the rows are no matrix. Names may stand above it, beside it too, or nowhere."""
    if not rows:
        return None
    top, body = rows[0][1], rows[1:]
    spellings = {name.casefold(): name for name in top}
    labels = [cells[0] if cells[0] in top else spellings.get(cells[0].casefold(), cells[0]) for _, cells in body]
    if (
        body
        and sorted(labels) in (sorted(top[1:]), sorted(top))
        and all(len(cells) == len(body) + 1 for _, cells in body)
    ):
        names, body = top[-len(body) :], [(line, cells[1:]) for line, cells in body]
        is_sure = len(body) > 1
    elif len(body) == len(top) and all(top):
        names, labels, is_sure = top, top, False
    elif len(rows) == len(top) and None not in map(_number, top):
        names = labels = [str(at) for at in range(len(top))]
        body, is_sure = rows, False
    elif not top[0] and len(top) > 3 and all(_number(cell) is not None for _, cells in body[:1] for cell in cells[1:]):
        odd = sorted({*top[1:]} ^ {*labels})
        cause = f"only its rows or only its columns name {listing(map(repr, odd))}" if odd else "its rows are uneven"
        raise SCMError(f"the matrix must be square, but {cause}")
    else:
        return None
    values = [[_number(cell) for cell in cells] for _, cells in body]
    for (line, cells), numbers in zip(body, values):
        if is_sure and None in numbers:
            raise error_at(Place(line), f"expected a number in the matrix, but got {cells[numbers.index(None)]!r}")
    if not is_sure and any(len(row) != len(names) or None in row or row[at] for at, row in enumerate(values)):
        return None
    if len(set(names)) < len(names):
        raise SCMError(f"the matrix names a node twice: {listing(names)}")
    pairs = {(a, b): None for a, row in zip(labels, values) for b, value in zip(names, row) if value}
    if mutual := next((pair for pair in pairs if pair[::-1] in pairs and pair[0] != pair[1]), None):
        raise SCMError(
            f"the matrix links {mutual[0]} and {mutual[1]} both ways. A nonzero entry means row -> column, so write "
            "other marks, or another library's endpoint codes, as an edge list"
        )
    return {"edges": list(pairs), "nodes": names}
