"""d-separation. A walk's state is its node, as the number itself if it came from a child, or else as ~node."""

from collections.abc import Callable, Container, Iterable, Iterator, Set

from scm.graph.dag import Dag
from scm.graph.reachability import reach, shortest


def walk_rules(
    dag: Dag, given: Set[int], colliders: Set[int], within: Container[int] | None
) -> Callable[[int], list[int]]:
    """The steps of an open walk, which may turn at the `colliders`, and goes down only into `within`."""
    parents, children = dag.parents, dag.children

    def successors(state: int) -> list[int]:
        node = ~state if state < 0 else state
        if node in given:
            return parents[node] if state < 0 else []
        down = [~child for child in children[node] if within is None or child in within]
        return down + parents[node] if state >= 0 or node in colliders else down

    return successors


def _states(nodes: Iterable[int]) -> set[int]:
    return {state for node in nodes for state in (node, ~node)}


def _nodes(states: Iterable[int]) -> list[int]:
    return [~state if state < 0 else state for state in states]


def connected(dag: Dag, sources: Set[int], given: Set[int]) -> set[int]:
    """The nodes that an open path reaches, with those of `given` at which it ends."""
    return set(_nodes(reach(sources, walk_rules(dag, given, given, None))))


def is_separated(dag: Dag, sources: Set[int], targets: Set[int], given: Set[int]) -> bool:
    # A walk that goes down must end at a target, or turn at a given node.
    rules = walk_rules(dag, given, given, dag.ancestors(targets | given))
    return shortest(sources, rules, _states(targets)) is None


def open_path(dag: Dag, sources: Set[int], targets: Set[int], given: Set[int]) -> list[int] | None:
    """A shortest path from `sources` to `targets` that `given` leaves open, if there is one."""
    states = shortest(sorted(sources), walk_rules(dag, given, dag.ancestors(given), None), _states(targets))
    return states and _nodes(states)


def open_paths(dag: Dag, sources: Set[int], targets: Set[int], given: Set[int]) -> Iterator[list[int]]:
    """Each open path that meets `sources` and `targets` only at its ends, with polynomial delay.

    Each path after the first leaves an earlier one at its last node that has another way on.
    """
    rules, ends = walk_rules(dag, given, dag.ancestors(given), dag.ancestors(targets | given)), _states(targets)
    used, path, tried = _states(sources), list[int](), list[set[int]]()

    def onward(state: int) -> list[int]:
        return [step for step in rules(state) if step not in used and (state != path[-1] or step not in tried[-1])]

    for source in sorted(sources):
        path.append(source)
        tried.append(set())
        while path:
            if rest := path[-1] not in ends and shortest(path[-1:], onward, ends):
                for state in rest[1:]:
                    tried[-1].add(state)
                    path.append(state)
                    tried.append(set())
                    used |= {state, ~state}
                yield _nodes(path)
            else:
                state, _ = path.pop(), tried.pop()
                used -= {state, ~state} if path else set()
