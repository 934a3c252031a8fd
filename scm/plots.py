"""Figures. Importing this imports Matplotlib."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot

# Told apart without colour vision, and in greyscale by marker and line.
_STYLES: dict[str, dict[str, Any]] = {
    "seen": {"color": "#D55E00", "marker": "o", "linestyle": "--"},
    "done": {"color": "#0072B2", "marker": "s", "linestyle": "-"},
}
_COLUMNS = 4


def comparison_figure(panels: Sequence[tuple[str, xr.Dataset]], x: str, y: str, is_curve: bool) -> Any:
    data, count = panels[0][1], panels[0][1].sizes[x]
    shown = list(dict.fromkeys([count // 8, count - 1 - count // 8])) if "share" in data.dims else []
    rows, columns = -(-(total := len(panels) + len(shown)) // _COLUMNS), min(total, _COLUMNS)
    figure = pyplot.figure(figsize=(0.8 + 3 * columns, 0.3 + 2.9 * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, at + 1) for at in range(total)]
    with pyplot.rc_context({"text.parse_math": False}):
        for ax, (quantity, part) in zip(axes, panels):
            (_curves if is_curve else _points)(ax, part, x)
            _label(ax, x, quantity)
        for ax, at in zip(axes[len(panels) :], shown):
            _distributions(ax, data.isel({x: at}), x, y)
        for ax in axes[len(panels) + 1 :]:
            ax.sharex(axes[len(panels)])
            ax.autoscale(axis="x")
        handles, _ = axes[0].get_legend_handles_labels()
        figure.legend(
            handles, [f"seen: given {x}", f"done: do({x})"], loc="outside upper center", ncols=2, frameon=False
        )
    return figure


def _label(ax: Any, horizontal: str, vertical: str) -> None:
    ax.set_xlabel(horizontal, parse_math=False)
    ax.set_ylabel(vertical, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)


def _points(ax: Any, data: xr.Dataset, x: str) -> None:
    places = np.arange(data.sizes[x])
    for (kind, style), offset in zip(_STYLES.items(), (-0.08, 0.08)):
        ax.errorbar(places + offset, data[kind], 1.96 * data[f"{kind}_stderr"], **style | {"linestyle": ""}, label=kind)
    ax.set_xticks(places, [str(value) for value in data[x].values], parse_math=False)
    ax.set_xlim(-0.5, len(places) - 0.5)


def _curves(ax: Any, data: xr.Dataset, x: str) -> None:
    data = data.sortby(x)
    for kind, style in _STYLES.items():
        reach = 1.96 * data[f"{kind}_stderr"]
        ax.plot(data[x], data[kind], **style, markersize=3, label=kind)
        ax.fill_between(data[x], data[kind] - reach, data[kind] + reach, color=style["color"], alpha=0.25, linewidth=0)


def _distributions(ax: Any, data: xr.Dataset, x: str, y: str) -> None:
    """The area between the two distribution functions is their Wasserstein distance."""
    for kind, style in _STYLES.items():
        ax.plot(data[f"{kind}_quantile"], data["share"], **style | {"marker": ""})
    ax.fill_betweenx(data["share"], data.seen_quantile, data.done_quantile, color="0.88", linewidth=0)
    ax.set_title(f"{x} = {data[x].item()}: distance {data.distance.item():.2g}", fontsize="medium", parse_math=False)
    _label(ax, y, "cumulative probability")
