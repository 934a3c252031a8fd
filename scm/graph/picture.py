"""A graph drawn with Matplotlib. All lengths are in points."""

import io
import pathlib
from typing import Any

import numpy as np
from matplotlib import patches, rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from scipy.interpolate import CubicSpline, PchipInterpolator

from scm import limits, storage
from scm.errors import SCMError
from scm.graph.layers import layered
from scm.graph.results import Path
from scm.graph.structure import Structure, as_edge, names_in

_FONT, _HEIGHT, _MARGIN, _HEAD, _RING = 10, 20.0, 10.0, 7.0, 2.6
_INK, _FAINT, _ACCENT = "#222222", "#8a8a8a", "#D55E00"
_FILLS = {"exposure": "#cfe8c3", "outcome": "#c6dff2", "adjusted": "#dddddd", "selected": "#dddddd"}
_MOST_POINTS = 12_000


class Drawing:
    def __init__(self, graph: Structure, highlight: Any, in_layers: bool | None) -> None:
        if not 0 < len(graph.nodes) <= limits.DRAWN_NODES or len(graph.edges) > limits.DRAWN_EDGES:
            raise SCMError(
                f"a picture takes from 1 to {limits.DRAWN_NODES} nodes and {limits.DRAWN_EDGES:,} edges. "
                'Draw a part, such as ancestral([...]), or use to_text("dot")'
            )
        self._graph = graph
        items = [highlight] if isinstance(highlight, Path) else list(names_in(highlight))
        self._lit_nodes = graph._numbered(item for item in items if not isinstance(item, Path))
        lit = {as_edge(edge) for item in items if isinstance(item, Path) for edge in item.edges}
        self._lit_edges = lit | {(b, mark, a) for a, mark, b in lit if mark == "<->"}
        font = FontProperties(size=_FONT)
        widths = [
            max(_HEIGHT, text_to_path.get_text_width_height_descent(_label(n), font, False)[0] + 12)
            for n in graph.nodes
        ]
        self._halves = np.column_stack([widths, np.full(len(widths), _HEIGHT)]) / 2
        self._edges = [(graph._numbers[a], mark, graph._numbers[b]) for a, mark, b in graph.edges]
        is_placed = len(set(graph.positions.values())) == len(graph.nodes) > 1 and not in_layers
        self._centres, curves = self._as_placed() if is_placed else self._in_layers(widths)
        self._curves = [self._trimmed(curve, a, b) for curve, (a, _, b) in zip(curves, self._edges)]

    def _in_layers(self, widths: list[float]) -> tuple[np.ndarray, list[np.ndarray]]:
        points, routes = layered(widths, self._edges)
        # Ranks stand farther apart where edges run far sideways, so that they keep clear of the nodes.
        reach = np.zeros(int(points[:, 1].max()) + 1)
        for route in routes:
            np.maximum.at(
                reach,
                np.maximum(points[route[1:], 1], points[route[:-1], 1]).astype(int),
                abs(np.diff(points[route, 0])),
            )
        points[:, 1] = -np.cumsum(np.clip(0.3 * reach, 50, 160))[points[:, 1].astype(int)]
        curves = []
        for (_, mark, _), route in zip(self._edges, routes):
            steps, between = np.arange(len(route)), np.linspace(0, len(route) - 1, 60 * len(route))
            across = PchipInterpolator(steps, points[route, 0])(between)
            heights = points[route, 1]
            if 0 < heights.argmax() < len(route) - 1:
                heights[1] -= 0.4 * (heights[1] - heights[0])
                curves.append(
                    np.column_stack([np.interp(between, steps, points[route, 0]), CubicSpline(steps, heights)(between)])
                )
            else:  # A short bidirected edge bows, to keep clear of an arrow between the same nodes.
                bow = 80 * between * (1 - between) * (mark == "<->" and len(route) == 2)
                curves.append(np.column_stack([across + bow, np.interp(between, steps, heights)]))
        return points[: len(widths)], curves

    def _as_placed(self) -> tuple[np.ndarray, list[np.ndarray]]:
        """Stretched until the nodes stand apart. An edge bends as little as keeps it clear of them."""
        centres = np.array([self._graph.positions[node] for node in self._graph.nodes]) * [1, -1]
        centres = (centres - centres.min(0)) / np.maximum(np.ptp(centres, axis=0), 1e-9)
        first, second = np.triu_indices(len(centres), 1)
        with np.errstate(divide="ignore"):
            needed = (self._halves[first] + self._halves[second] + 22) / abs(centres[first] - centres[second])
        shapes = [np.array([ratio, 1]) * max((needed / [ratio, 1]).min(1).max(), 110) for ratio in (1, 1.4, 2, 3)]
        centres = centres * np.minimum(min(shapes, key=lambda shape: shape.sum()), 2500)
        return centres, [self._bent(centres, *edge) for edge in self._edges]

    def _bent(self, centres: np.ndarray, a: int, mark: str, b: int) -> np.ndarray:
        share, span = np.linspace(0, 1, 240)[:, None], centres[b] - centres[a]
        sideways, others = 2 * share * (1 - share) * span[::-1] * [-1, 1], np.delete(np.arange(len(centres)), [a, b])
        bends = [0.35, -0.35, 0.18, -0.18, 0.6, -0.6] if mark == "<->" else [0, 0.18, -0.18, 0.35, -0.35]
        curves = [centres[a] + share * span + bend * sideways for bend in bends]
        hits = [(abs(curve[::3, None] - centres[others]) < self._halves[others] + 3).all(2).sum() for curve in curves]
        return curves[np.argmin(hits)]

    def _trimmed(self, curve: np.ndarray, *ends: int) -> np.ndarray:
        lengths = np.concatenate([[0], np.hypot(*np.diff(curve, axis=0).T).cumsum()])
        even = np.linspace(0, lengths[-1], int(np.clip(lengths[-1], 20, 3000)))
        curve = np.column_stack([np.interp(even, lengths, axis) for axis in curve.T])
        for end in ends:
            corner = np.maximum(abs(curve - self._centres[end]) - self._halves[end] + _HEIGHT / 2, 0)
            outside = curve[np.hypot(*corner.T) > _HEIGHT / 2 + 1]
            curve = outside if len(outside) > 2 else curve
        return curve

    def on(self, figure: Any) -> Any:
        every = np.concatenate([self._centres - self._halves, self._centres + self._halves, *self._curves])
        low, high = every.min(0) - _MARGIN, every.max(0) + _MARGIN
        scale = min(1.0, _MOST_POINTS / (high - low).max())
        figure.set_size_inches((high - low) * scale / 72)
        ax = figure.add_axes((0, 0, 1, 1), xlim=(low[0], high[0]), ylim=(low[1], high[1]))
        ax.set_axis_off()
        for edge, curve in zip(self._graph.edges, self._curves):
            self._edge(ax, edge, curve, scale)
        for at, node in enumerate(self._graph.nodes):
            roles, is_lit = self._graph.roles(node), at in self._lit_nodes
            ink = _FAINT if "latent" in roles else _INK
            box = patches.FancyBboxPatch(
                self._centres[at] - self._halves[at],
                2 * self._halves[at, 0],
                _HEIGHT,
                boxstyle="square,pad=0"
                if is_lit or {"adjusted", "selected"} & set(roles)
                else f"round,pad=0,rounding_size={_HEIGHT / 2}",
                facecolor=next((_FILLS[role] for role in roles if role in _FILLS), "#fde6d3" if is_lit else "white"),
                edgecolor=_ACCENT if is_lit else ink,
                linewidth=scale * (1.8 if is_lit else 0.9),
                linestyle="--" if "latent" in roles else "-",
                zorder=4,
            )
            ax.add_patch(box)
            ax.text(
                *self._centres[at],
                _label(node),
                size=_FONT * scale,
                color=ink,
                ha="center",
                va="center_baseline",
                parse_math=False,
                zorder=5,
            )
        return figure

    def _edge(self, ax: Any, edge: tuple[str, str, str], curve: np.ndarray, scale: float) -> None:
        is_lit, mark = edge in self._lit_edges, edge[1]
        style: dict[str, Any] = {"zorder": 2 + is_lit, "linewidth": scale * (2 if is_lit else 0.9)}
        ink = _ACCENT if is_lit else _FAINT if self._lit_edges else _INK
        inset = min(4, len(curve) // 3)
        line = curve[inset * (mark[0] != "-") : len(curve) - inset * (mark[2] != "-")]
        ax.plot(*line.T, color=ink, linestyle=(0, (4, 2.5)) if mark == "<->" else "-", **style)
        for sign, points in (mark[0], curve), (mark[2], curve[::-1]):
            tip, back = points[0], points[min(7, len(points) - 1)] - points[0]
            back = back / np.hypot(*back)
            if sign == "o":
                ax.add_patch(
                    patches.Circle(
                        tip + _RING * back, _RING, facecolor="white", edgecolor=ink, **style | {"zorder": 3.5}
                    )
                )
            elif sign != "-":
                wing = back[::-1] * [-1, 1] * _HEAD * 0.36
                corners = [tip, tip + _HEAD * back + wing, tip + _HEAD * back - wing]
                ax.add_patch(patches.Polygon(corners, color=ink, linewidth=0.3, zorder=style["zorder"]))

    def save(self, path: pathlib.Path) -> None:
        require_picture(path)
        save_figure(self.on(Figure()), path)

    def svg(self) -> str:
        text = io.StringIO()
        with rc_context({"svg.fonttype": "none"}):
            self.on(Figure()).savefig(text, format="svg", metadata={"Date": None})
        return text.getvalue()


def require_picture(path: pathlib.Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise SCMError(f"{path}: expected a name that ends in .png, .svg or .pdf")


def save_figure(figure: Figure, path: pathlib.Path) -> None:
    with storage.replacing(path) as temporary:
        figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=min(200, 6000 / figure.get_size_inches().max()))


def _label(node: str) -> str:
    return " ".join(node.split())
