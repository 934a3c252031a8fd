"""Figures. Importing this imports Matplotlib."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import pyplot

from scm.errors import SCMError, unknown

# Told apart without colour vision, and in greyscale by marker and line.
_STYLES: dict[str, dict[str, Any]] = {
    "seen": {"color": "#D55E00", "marker": "o", "linestyle": "--"},
    "done": {"color": "#0072B2", "marker": "s", "linestyle": "-"},
}
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_COLUMNS, _MOST_PANELS = 4, 48


def comparison_figure(panels: Sequence[tuple[str, xr.Dataset]], x: str, y: str, is_curve: bool) -> Any:
    data, count = panels[0][1], panels[0][1].sizes[x]
    shown = list(dict.fromkeys([count // 8, count - 1 - count // 8])) if "share" in data.dims else []
    figure, axes = _panels(len(panels) + len(shown), _COLUMNS)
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


def grid_figure(
    quantities: Mapping[str, tuple[xr.DataArray, xr.DataArray]],
    lines: str,
    along: str | None,
    marks: Mapping[str, float] | None = None,
) -> Any:
    """Estimates with their standard errors: a line for each of `lines`, and a panel for each quantity and setting."""
    first = next(iter(quantities.values()))[0]
    others = [str(dim) for dim in first.dims if dim != lines]
    if along is not None and along not in others:
        raise SCMError(unknown("dimension", along, others))
    along = along or max(others, key=first.sizes.__getitem__, default=None)
    rest = [dim for dim in others if dim != along]
    settings = [dict(zip(rest, point)) for point in itertools.product(*(range(first.sizes[dim]) for dim in rest))]
    if (total := len(settings) * len(quantities)) > _MOST_PANELS:
        raise SCMError(f"a figure may have {_MOST_PANELS} panels, but this needs {total}. Pick a part with .sel()")
    names = [str(name) for name in first[lines].values]
    figure, axes = _panels(total, len(quantities) if len(quantities) > 1 else _COLUMNS)
    for ax, (setting, (quantity, pair)) in zip(axes, itertools.product(settings, quantities.items())):
        for at, name in enumerate(names):
            value, error = (array.isel(setting | {lines: at}) for array in pair)
            ticks = value[along].values if along else np.array([""])
            is_scale = ticks.dtype.kind in "iuf" and len(ticks) > 1
            places = ticks if is_scale else np.arange(len(ticks)) + 0.6 * ((at + 0.5) / len(names) - 0.5)
            places = places if along else np.array([at])
            style = {"color": _COLOURS[at % len(_COLOURS)], "marker": "osD^vP<X>"[at % 9], "linestyle": "-" * is_scale}
            order = np.argsort(places)
            ax.errorbar(places[order], np.ravel(value)[order], 1.96 * np.ravel(error)[order], **style, label=name)
        if not along:
            ax.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        elif not is_scale:
            ax.set_xticks(range(len(ticks)), [str(tick) for tick in ticks], parse_math=False)
            ax.set_xlim(-0.5, len(ticks) - 0.5)
        elif 0 < 8 * ticks.min() <= ticks.max():
            ax.set_xscale("log")
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            ax.minorticks_off()
        if marks and quantity in marks:
            ax.axhline(marks[quantity], color="0.6", linewidth=0.8, zorder=0)
        title = ", ".join(f"{dim} = {first[dim].values[at]}" for dim, at in setting.items())
        ax.set_title(title, fontsize="medium", parse_math=False)
        _label(ax, along or "", quantity)
    for ax, above in zip(axes[len(quantities) :], axes):
        ax.sharey(above)
        ax.autoscale(axis="y")
    if not along:
        figure.set_figheight(figure.get_figheight() + 0.06 * max(map(len, names)))
        return figure
    with pyplot.rc_context({"text.parse_math": False}):
        columns = min(len(names), max(1, int(figure.get_figwidth() / (0.7 + 0.08 * max(map(len, names))))))
        figure.legend(axes[0].containers, names, loc="outside upper center", ncols=columns, frameon=False)
    return figure


def _panels(total: int, widest: int) -> tuple[Any, list[Any]]:
    rows, columns = -(-total // widest), min(total, widest)
    figure = pyplot.figure(figsize=(0.8 + 3 * columns, 0.3 + 2.9 * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(total)]
