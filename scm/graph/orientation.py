"""The rules that complete an equivalence class: Meek's (1995) for DAGs, and Zhang's (2008) where there are latents."""

from collections.abc import Callable, Container, Iterable, Iterator
from itertools import combinations

from scm.graph.reachability import reach, shortest

HEAD, TAIL, CIRCLE = ">", "-", "o"

IsCollider = Callable[[int, int, int, int], bool]  # whether b is one on a path <d, ..., a, b, c> that discriminates it


class Marks:
    """A graph while it is being oriented. `at[a][b]` is the mark at b's end of the edge between a and b."""

    def __init__(self, size: int, pairs: Iterable[tuple[int, int]], mark: str) -> None:
        self.at: list[dict[int, str]] = [{} for _ in range(size)]
        for a, b in pairs:
            self.at[a][b] = self.at[b][a] = mark

    def edges(self) -> Iterator[tuple[int, str, int]]:
        for a, ends in enumerate(self.at):
            for b, far in ends.items():
                if a < b:
                    yield a, f"{self.at[b][a].replace(HEAD, '<')}-{far}", b

    def parents(self, node: int) -> set[int]:
        return {other for other, far in self.at[node].items() if far == TAIL and self.at[other][node] == HEAD}

    def children(self, node: int) -> set[int]:
        return {other for other, far in self.at[node].items() if far == HEAD and self.at[other][node] == TAIL}

    def mark_unshielded(self, node: int, sources: set[int]) -> None:
        """Put a head at the node for each of these neighbours that is not adjacent to all the others."""
        for source in sources:
            if len(self.at[source].keys() & sources) < len(sources) - 1:
                self.at[source][node] = HEAD

    def settle(self, is_open: Callable[[int, int], bool], orient: Callable[[int, int], bool]) -> bool:
        """Try `orient` on each open pair, and again near each change, until none is left. Says whether any was made."""
        has_changed = False
        while True:
            pending = [(a, b) for a, ends in enumerate(self.at) for b in ends if is_open(a, b)]
            queued, is_done = set(pending), True
            for a, b in pending:
                queued.remove((a, b))
                if is_open(a, b) and orient(a, b):
                    has_changed, is_done = True, False
                    near = {pair for end in (a, b) for other in self.at[end] for pair in ((end, other), (other, end))}
                    pending += (fresh := sorted(pair for pair in near - queued if is_open(*pair)))
                    queued.update(fresh)
            if is_done:
                return has_changed


def apply_meek_rules(marks: Marks, is_allowed: Callable[[int, int], bool] = lambda a, b: True) -> None:
    at = marks.at

    def orient(a: int, b: int) -> bool:
        into_a, into_b = marks.parents(a), marks.parents(b)
        if not into_a and not into_b:
            return False
        beside = {c for c in at[a] if at[a][c] == at[c][a] == TAIL and c != b}
        is_forced = (
            not into_a <= at[b].keys()
            or not into_b.isdisjoint(marks.children(a))
            or any(d not in at[c] for c, d in combinations(beside & into_b, 2))
            or any(c not in at[b] for d in into_b & at[a].keys() for c in marks.parents(d) & beside)
        )
        if is_forced and is_allowed(a, b):
            at[a][b] = HEAD
        return at[a][b] == HEAD

    marks.settle(lambda a, b: at[a][b] == at[b][a] == TAIL, orient)


def apply_ancestral_rules(marks: Marks, is_collider: IsCollider, has_selection: bool = False) -> None:
    """All ten rules, or without selection just 1 to 4 and 8 to 10, which are then complete."""
    at = marks.at

    def heads(b: int, c: int) -> bool:
        """For the circle at b on its edge with c."""
        into = [a for a in at[b] if at[a][b] == HEAD]
        if any(a not in at[c] for a in into):
            at[c][b], at[b][c] = TAIL, HEAD
        elif any(at[c][a] == HEAD and TAIL in (at[a][c], at[b][a]) for a in into) or any(
            other not in at[a] for a, other in combinations([a for a in into if at[a][c] == CIRCLE], 2)
        ):
            at[c][b] = HEAD
        elif path := _discriminating(marks, b, c):
            at[b][c], at[c][b] = HEAD, HEAD if is_collider(path[-1], path[0], b, c) else TAIL
            if at[c][b] == HEAD:
                at[path[0]][b] = HEAD
        return at[c][b] != CIRCLE

    def tails(a: int, c: int) -> bool:
        """For a o-> c."""
        into = marks.parents(c)
        is_forced = any(at[b][a] == TAIL and at[a][b] != TAIL for b in into & at[a].keys())
        if not is_forced:
            # The paths end at c or at a parent of it, so they stay among its possible ancestors.
            above = reach([c], lambda node: [b for b in at[node] if b != a and _may_lead(marks, b, node)])
            firsts = (first for first in at[a] if first != c and first in above and _may_lead(marks, a, first))
            ends = {first: _uncovered(marks, a, first, above) for first in firsts}
            is_forced = any(first not in at[c] and c in found for first, found in ends.items()) or any(
                second not in at[first]
                and ends[first] & into
                and ends[second] & into
                and len((ends[first] | ends[second]) & into) > 1
                for first, second in combinations(ends, 2)
            )
        if is_forced:
            at[c][a] = TAIL
        return is_forced

    def selected(b: int, c: int) -> bool:
        """Rules 5 to 7, for the circle at b on its edge with c."""
        if any(at[b][a] == TAIL and (at[a][b] == TAIL or a not in at[c]) for a in at[b] if a != c and at[a][b] != HEAD):
            at[c][b] = TAIL
        elif at[b][c] == CIRCLE:
            for near, far in _circle_cycle(marks, b, c):
                at[near][far] = at[far][near] = TAIL
        return at[c][b] == TAIL

    def is_circle(b: int, c: int) -> bool:
        return at[c][b] == CIRCLE

    marks.settle(is_circle, heads)
    while (has_selection and marks.settle(is_circle, selected)) or marks.settle(
        lambda a, c: is_circle(a, c) and at[a][c] == HEAD, tails
    ):
        marks.settle(is_circle, heads)


def _circle_cycle(marks: Marks, a: int, b: int) -> list[tuple[int, int]]:
    """The steps of a cycle through a o-o b that has only circles, and no shielded triple."""
    at = marks.at

    def onward(step: tuple[int, int]) -> list[tuple[int, int]]:
        last, node = step
        return [(node, c) for c in at[node] if c != last and c not in at[last] and at[node][c] == at[c][node] == CIRCLE]

    return shortest([(a, b)], onward, {(d, a) for d in at[a] if d != b and d not in at[b]}) or []


def _discriminating(marks: Marks, b: int, c: int) -> list[int] | None:
    """From a neighbour of b, through colliders that are parents of c, to a node that is not adjacent to c."""
    at, into_c = marks.at, marks.parents(c)

    def onward(node: int) -> list[int]:
        sources = [other for other in at[node] if at[other][node] == HEAD and other not in (b, c)]
        return [other for other in sources if other not in at[c] or (other in into_c and at[node][other] == HEAD)]

    starts = [a for a in at[b] if a in into_c and at[b][a] == HEAD]
    return (
        shortest(starts, onward, {other for node in into_c for other in at[node] if other not in at[c]})
        if starts
        else None
    )


def _may_lead(marks: Marks, a: int, b: int) -> bool:
    return marks.at[b][a] != HEAD and marks.at[a][b] != TAIL


def _uncovered(marks: Marks, start: int, first: int, within: Container[int]) -> set[int]:
    """The ends of the potentially directed paths that open with these nodes and have no shielded triple."""
    at = marks.at

    def onward(step: tuple[int, int]) -> list[tuple[int, int]]:
        a, b = step
        return [(b, c) for c in at[b] if c in within and c != a and c not in at[a] and _may_lead(marks, b, c)]

    return {end for _, end in reach([(start, first)], onward)}
