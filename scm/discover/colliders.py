"""Which unshielded triples a - b - c are colliders."""

import numpy as np

from scm.discover.search import Search, places_in


def unshielded_triples(adjacent: np.ndarray) -> np.ndarray:
    """Lines of a, b and c, with a < c."""
    middles, ends = places_in(adjacent)
    later = middles.searchsorted(middles, "right") - np.arange(len(ends)) - 1
    first = np.arange(len(ends)).repeat(later)
    second = first + 1 + np.arange(len(first)) - (later.cumsum() - later).repeat(later)
    triples = np.array([ends[first], middles[first], ends[second]])
    return triples[:, ~adjacent[triples[0], triples[2]]]


def colliders(search: Search) -> list[list[int]]:
    """The clearest first. At a collider, a and c become dependent once b joins the set that separates them.

    That b is not in the set would not be enough: in a sample, a weak chain is often separated by too small a set.
    """
    a, b, c = triples = unshielded_triples(search.adjacent)
    p, information = np.ones(len(a)), np.zeros(len(a))
    for at, given in search.sets_of(a, c):
        at, given = at[is_without := (given != b[at]).all(0)], given[:, is_without]
        p[at], information[at] = search.test(np.array([a[at], c[at], *given, b[at]]))
    clear = np.flatnonzero(p <= search.alpha)
    return triples[:, clear[np.lexsort([-information[clear], p[clear]])]].T.tolist()
