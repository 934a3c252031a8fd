"""A graph with any marks, and the forms that it can be put in."""

import os
import pathlib
from collections import defaultdict
from typing import Any, Self

from scm import limits, storage
from scm.errors import SCMError, listing
from scm.graph import writers
from scm.graph.reachability import reach
from scm.graph.structure import ROLES, SYMMETRIC, Nodes, Structure

_SHOWN_NODES = 60


class MixedGraph(Structure):
    """An equivalence class or an undirected graph. An edge is (a, mark, b), and a symmetric one appears once.

    A mark is one of -->, <->, ---, o->, o-o and --o. `edges` may also be a graph of networkx.
    """

    def __init__(self, edges: Any = (), nodes: Nodes = (), latent: Nodes = (), **notes: Any) -> None:
        if hasattr(edges, "is_directed"):
            edges, theirs = _from_networkx(edges)
            nodes, latent, notes = nodes or theirs["nodes"], latent or theirs["latent"], theirs["notes"] | notes
        super().__init__(edges, nodes, latent, **notes)

    def without(self, nodes: Nodes) -> Self:
        """The graph less these nodes and their edges."""
        kept = set(self.nodes).difference(self._named(self._numbered(nodes)))
        return type(self)([e for e in self.edges if e[0] in kept and e[2] in kept], **self._notes(kept), kind=self.kind)

    def is_connected(self, x: Nodes, y: Nodes) -> bool:
        """Whether any path joins them, whatever its marks."""
        links = defaultdict(list)
        for a, _, b in self.edges:
            links[self._numbers[a]].append(self._numbers[b])
            links[self._numbers[b]].append(self._numbers[a])
        return not self._numbered(y).isdisjoint(reach(self._numbered(x), links.__getitem__))

    def to_text(self, format: str = "dagitty") -> str:
        """As "dagitty", "tetrad", "edges" (CSV), "matrix" (CSV), "dot" or "mermaid"."""
        if format not in writers.FORMATS:
            raise SCMError(f"the format must be one of {listing(writers.FORMATS)}, but got {format!r}")
        return writers.FORMATS[format](self)

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """In the format that the suffix names, unless one is given."""
        target = pathlib.Path(path).expanduser()
        if not (format := format or writers.BY_SUFFIX.get(storage.kind_of(target)[0])):
            raise SCMError(f"{path}: expected a name that ends in {listing(writers.BY_SUFFIX)}, or a format")
        storage.write(target, self.to_text(format))

    def to_networkx(self) -> Any:
        """A DiGraph. In a causal diagram a bidirected edge becomes a latent parent, so that networkx reasons rightly.

        Elsewhere each edge has its `mark`, and a symmetric one runs both ways.
        """
        import networkx

        graph = networkx.DiGraph(kind=self.kind)
        for node in self.nodes:
            graph.add_node(node, **dict.fromkeys(self.roles(node), True))
        networkx.set_node_attributes(graph, self.positions, "pos")
        for a, mark, b in self.edges:
            if mark == "<->" and self.kind in ("dag", "mag"):
                graph.add_node(cause := (a, mark, b), latent=True, bidirected=True)
                graph.add_edges_from([(cause, a), (cause, b)], mark="-->")
            else:
                graph.add_edges_from([(a, b), (b, a)][: 1 + (mark in SYMMETRIC)], mark=mark)
        return graph

    def plot(self, highlight: Any = (), *, layered: bool | None = None) -> Any:
        """A Matplotlib figure. `highlight` takes names, paths, or a list of both.

        The nodes stand at their positions if all have one, and otherwise, or with `layered`, in layers.
        """
        from matplotlib import pyplot

        from scm.graph import picture

        drawing = picture.Drawing(self, highlight, layered)
        return drawing.on(pyplot.figure())

    def _repr_svg_(self) -> str | None:
        from scm.graph import picture

        is_small = 0 < len(self.nodes) <= _SHOWN_NODES and len(self.edges) <= limits.DRAWN_EDGES
        return picture.Drawing(self, (), None).svg() if is_small else None


def _from_networkx(graph: Any) -> tuple[list[Any], dict[str, Any]]:
    causes = {node for node, is_cause in graph.nodes(data="bidirected") if is_cause and len(graph[node]) == 2}
    nodes = {node: data for node, data in graph.nodes(data=True) if node not in causes}
    if len(set(map(str, nodes))) < len(nodes):
        raise SCMError("two nodes of this graph have the same name as text")
    plain = "-->" if graph.is_directed() else "---"
    edges = [(str(a), mark, str(b)) for a, b, mark in graph.edges(data="mark", default=plain) if a not in causes]
    edges += [(str(a), "<->", str(b)) for a, b in (graph[cause] for cause in graph if cause in causes)]
    notes: dict[str, Any] = {role: [str(node) for node, data in nodes.items() if data.get(role)] for role in ROLES}
    notes["positions"] = {
        str(n): data["pos"] for n, data in nodes.items() if isinstance(data.get("pos"), tuple) and len(data["pos"]) == 2
    }
    notes["kind"] = graph.graph.get("kind")
    return edges, {"nodes": [*map(str, nodes)], "latent": notes.pop("latent"), "notes": notes}
