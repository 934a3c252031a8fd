"""The commands that take a graph as well as a model."""

from __future__ import annotations

import math
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from scm.cli.options import Do, Json, Method, Params, Seed, model_from, value_of
from scm.cli.output import print_json, progress
from scm.errors import SCMError
from scm.graph import Graph, MixedGraph
from scm.graph.diagram import require_graph
from scm.graph.structure import ROLES
from scm.text import braced, judgement

_MOST_SETS = 10

Either = Annotated[str, typer.Argument(metavar="SOURCE", help="A model, or a dagitty, Tetrad or CSV file of a graph.")]
_SHOWN_STEPS = 3


def adjust(
    source: Either,
    treatment: Annotated[str | None, typer.Argument(help="By default a diagram's exposure. A,B names several.")] = None,
    outcome: Annotated[str | None, typer.Argument(help="By default a diagram's outcome.")] = None,
    adjust_for: Annotated[list[str] | None, typer.Argument(metavar="[COVARIATE]...", help="The set to check.")] = None,
    direct: Annotated[bool, typer.Option("--direct", help="Judge the direct effect, by the graph alone.")] = False,
    contrast: Annotated[
        tuple[str, str] | None, typer.Option(help="Two values of the treatment. By default 0 and 1, or its two labels.")
    ] = None,
    level: Annotated[str | None, typer.Option(help="Compare the probability of this value of the outcome.")] = None,
    n: Annotated[float | None, typer.Option("-n", help="Draws.")] = None,
    do: Do = None,
    params: Params = None,
    method: Method = "auto",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Check an adjustment set: the graph's verdict and, for a model, the bias that adjusting would leave."""
    if (graph := _graph_file(source, do, params)) or direct:
        if contrast or level:
            raise SCMError("--contrast and --level are for the total effect in a model")
        _adjust_graph(graph or model_from(source, do, params).graph, treatment, outcome, adjust_for, direct, as_json)
        return
    if treatment is None or outcome is None:
        raise SCMError("name the treatment and the outcome, as in: scm adjust MODEL X Y Z")
    with progress("Computing"):
        model = model_from(source, do, params)
        labels = model.states.get(treatment, [])
        values = [value_of(model, treatment, value) for value in contrast or (labels if len(labels) == 2 else "01")]
        options = {"contrast": values, "level": level and value_of(model, outcome, level), "method": method}
        result = model.check_adjustment(treatment, outcome, adjust_for or [], n, seed, **options)  # type: ignore[arg-type]
    if not as_json:
        typer.echo(str(result))
        return
    numbers = {
        name: None if math.isnan(each.value) else {"value": each.value, "stderr": each.stderr, "exact": each.exact}
        for name, each in result.estimates.items()
    }
    print_json(
        {"treatment": treatment, "outcome": outcome, "adjust_for": adjust_for or [], "contrast": values}
        | {"valid": result.valid, "positivity": bool(result.positivity), "reason": result.reason, **numbers}
        | {"adjustment_sets": [sorted(each) for each in result.adjustment_sets], "seed": result.truth.seed}
    )


def _adjust_graph(
    graph: MixedGraph, x: str | None, y: str | None, z: list[str] | None, direct: bool, as_json: bool
) -> None:
    if not isinstance(graph, Graph):
        raise SCMError(f"adjustment needs a causal diagram, but this is a {graph.kind}")
    named = [None if text is None else [text] if text in graph.nodes else text.split(",") for text in (x, y)]
    effect, adjusted = "direct" if direct else "total", z or sorted(graph.adjusted)
    sets = list(islice(graph.adjustment_sets(*named, effect=effect), _MOST_SETS + 1))
    sides = named[0] or sorted(graph.exposure), named[1] or sorted(graph.outcome)
    verdict = graph.is_adjustment_set(*sides, adjusted, effect=effect)
    found: dict[str, Any] = {
        "adjustment_sets": [sorted(each) for each in sets[:_MOST_SETS]],
        "more_sets": len(sets) > _MOST_SETS,
    }
    lines = [
        f"The {effect} effect of {', '.join(sides[0])} on {', '.join(sides[1])}",
        judgement(adjusted, bool(verdict), verdict.reason),
        "",
        "Minimal adjustment sets:" if sets else "No set of observed nodes removes the bias by adjustment.",
        *(f"  {braced(each) if each else '{} (adjust for nothing)'}" for each in sets[:_MOST_SETS]),
        *["  and more"] * found["more_sets"],
    ]
    if sets and not direct:
        found["optimal"] = sorted(graph.optimal_adjustment_set(*sides))
        lines.append(f"For the most precise estimate: {braced(found['optimal'])}")
    elif not direct:
        instruments = graph.instruments(*sides) if len(sides[0]) + len(sides[1]) == 2 else []
        found["frontdoor_sets"] = [sorted(each) for each in islice(graph.frontdoor_sets(*sides), _MOST_SETS)]
        found["instruments"] = [{"instrument": name, "given": sorted(given)} for name, given in instruments]
        found["formula"] = (identified := graph.identify(*sides)).formula
        lines += [f"Front door: {braced(each)}" for each in found["frontdoor_sets"]]
        lines += [*(f"Instrument: {each}" for each in instruments[:_MOST_SETS]), str(identified)]
    if graph.selected:
        lines.append(f"These hold in the whole population, and not in a sample selected on {braced(graph.selected)}.")
    if as_json:
        asked = {"treatment": sides[0], "outcome": sides[1], "effect": effect, "adjust_for": adjusted}
        print_json(
            asked | {"valid": bool(verdict), "reason": verdict.reason, "selected": sorted(graph.selected), **found}
        )
    else:
        typer.echo("\n".join(lines))


def show(
    source: Either,
    do: Do = None,
    params: Params = None,
    steps: Annotated[int | None, typer.Option(help="The steps of a model with lags to unroll: 3 by default.")] = None,
    form: Annotated[
        str | None, typer.Option("--format", help="Print the graph: dagitty, tetrad, edges, matrix, dot or mermaid.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the graph, into a .png, .svg or .pdf file.")] = None,
    as_json: Json = False,
) -> None:
    """Print a model's equations and edges, or a graph, as text that loads."""
    graph = _graph_file(source, do, params)
    model = None if graph else model_from(source, do, params)
    if model:
        graph = model._static("show", steps or (model._horizon() and _SHOWN_STEPS)).graph
    assert graph
    if plot:
        from scm.graph.picture import Drawing

        Drawing(graph, (), None).save(plot)
    text = graph.to_text(form or "dagitty") if form or not model else str(model)
    if as_json:
        import numpy as np

        described: dict[str, Any] = {"variables": graph.nodes, "edges": graph.edges, "text": text}
        described |= {role: [node for node in graph.nodes if role in graph.roles(node)] for role in ROLES}
        print_json(
            described
            | (
                {"params": {k: np.asarray(v).tolist() for k, v in model.params.items()}, "states": dict(model.states)}
                if model
                else {}
            )
        )
    elif form or not model:
        typer.echo(text, nl=False)
    else:
        from scm.language.printer import Printer

        quoted_name = Printer(model._first).name
        typer.echo(f"{text}\n\n# {len(graph.nodes)} variables, {len(graph.edges)} edges")
        for node in graph.nodes:
            if parents := require_graph(graph).parents(node):
                typer.echo(f"# {', '.join(map(quoted_name, parents))} -> {quoted_name(node)}")


def _graph_file(source: str, do: list[str] | None, params: list[str] | None) -> MixedGraph | None:
    from scm.graph.reading import holds_graph, load_graph

    if not holds_graph(Path(source).expanduser()):
        return None
    if do or params:
        raise SCMError(f"--do and --param need a model, but {source} holds a graph")
    return load_graph(source)
