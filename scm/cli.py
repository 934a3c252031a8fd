"""The `scm` command. It imports JAX only once a command needs it."""

from __future__ import annotations

import contextlib
import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scm import limits
from scm.errors import SCMError

if TYPE_CHECKING:
    from scm.model import Model

app = typer.Typer(
    help="Simulate structural causal models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_PREVIEW_ROWS = 20
_JSON_BYTES = 100  # for each value: a Python float, and its text twice

Source = Annotated[str, typer.Argument(metavar="MODEL", help="A .scm, BIF, XMLBIF or JSON file, or an example's name.")]
Do = Annotated[list[str] | None, typer.Option("--do", help="An intervention: X=1, smoke=yes or 'X ~ Bernoulli(0.5)'.")]
Params = Annotated[list[str] | None, typer.Option("--param", help="A param's value: effect=3.")]
Given = Annotated[list[str] | None, typer.Option("--given", help="Evidence: W=1 or smoke=yes.")]
Method = Annotated[str, typer.Option(help="auto, exact or sample.")]
Seed = Annotated[int | None, typer.Option(help="Fresh entropy if left out.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")]


@app.command()
def sample(
    source: Source,
    n: Annotated[float, typer.Option("-n", help="Draws; 1e6 works.")] = 1000,
    do: Do = None,
    params: Params = None,
    given: Given = None,
    seed: Seed = None,
    stream: Annotated[int, typer.Option(help="Each stream of a seed is independent of the others.")] = 0,
    variables: Annotated[list[str] | None, typer.Option("--variable", "-v", help="Keep only this variable.")] = None,
    dtype: Annotated[str, typer.Option(help="float64 or float32.")] = "float64",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a sample. Without -o, a terminal shows its first rows and a pipe gets CSV."""
    from scm.datasets import to_pandas
    from scm.formats import tables

    if output:
        tables.require_format(output)
    with _progress("Sampling"):
        model = _model(source, do, params)
        options: dict[str, Any] = {"variables": variables or None, "dtype": dtype, "stream": stream}
        frame = to_pandas(model.sample(n, seed, given=_evidence(model, given), **options))  # type: ignore[arg-type]
        if output:
            tables.write_table(frame, output)
    summary = {"n": len(frame), **frame.attrs}
    if as_json:
        limits.require_memory(0 if output else _JSON_BYTES * frame.size, "this sample as JSON")
        _print_json(summary | ({"output": str(output)} if output else {"data": frame.to_dict("list")}))
        return
    if not output and sys.stdout.isatty():
        shown = frame.head(_PREVIEW_ROWS).map(lambda value: f"{value:.6g}" if isinstance(value, float) else str(value))
        _print_table([list(frame.columns), *shown.to_numpy().tolist()])
    elif not output:
        tables.write_csv(frame, sys.stdout.buffer)
    typer.echo(f"{len(frame):,} draws from seed {summary['seed']}" + f" written to {output}" * bool(output), err=True)


@app.command()
def query(
    source: Source,
    text: Annotated[str, typer.Argument(metavar="QUERY", help="Such as 'P(B=1 | W=1)' or 'E[Y | do(X=1)]'.")],
    n: Annotated[float | None, typer.Option("-n", help="Draws. By default 1e6, and more if needed.")] = None,
    do: Do = None,
    params: Params = None,
    given: Given = None,
    method: Method = "auto",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Give a probability, a mean or a variance: exactly, or with its standard error."""
    with _progress("Computing"):
        model = _model(source, do, params)
        answer = model.query(text, n, seed, given=_evidence(model, given), method=method)  # type: ignore[arg-type]
    if not as_json:
        typer.echo(f"{text} = {answer}" if isinstance(answer.value, float) else f"{text}\n{answer}")
        return
    numbers: dict[str, Any] = {"value": answer.value, "stderr": answer.stderr}
    if not isinstance(answer.value, float):
        numbers = {field: array.values.tolist() for field, array in numbers.items()} | _coordinates(answer.value)
    _print_json(
        {"query": text, **numbers, "exact": answer.exact, "n": answer.n, "seed": answer.seed, "note": answer.note}
    )


@app.command()
def compare(
    source: Source,
    treatment: str,
    outcome: str,
    n: Annotated[float, typer.Option("-n", help="Draws.")] = 1e6,
    values: Annotated[
        list[str] | None, typer.Option("--value", help="Compare only this value of the treatment.")
    ] = None,
    do: Do = None,
    params: Params = None,
    method: Method = "auto",
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Put seeing beside doing, and say what to adjust for."""
    with _progress("Sampling"):
        model = _model(source, do, params)
        chosen = [_value(model, treatment, value) for value in values or []]
        result = model.compare(treatment, outcome, n, seed, values=chosen or None, method=method)  # type: ignore[arg-type]
    if not as_json:
        _print_table(result.rows())
        typer.echo("\n".join(result.remarks()))
        return
    numbers = {
        name: array.astype(object).where(array.notnull(), None).values.tolist() for name, array in result.data.items()
    }
    _print_json(
        {"treatment": treatment, "outcome": outcome, **_coordinates(result.data), **numbers, **result.data.attrs}
        | {"confounded": not result.backdoor, "reason": result.backdoor.reason}
        | {"adjustment_sets": [sorted(each) for each in result.adjustment_sets]}
    )


@app.command()
def adjust(
    source: Source,
    treatment: str,
    outcome: str,
    adjust_for: Annotated[list[str] | None, typer.Argument(metavar="[COVARIATE]...", help="The set to check.")] = None,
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
    """Check an adjustment set: the graph's verdict, and the bias that adjusting would leave."""
    with _progress("Computing"):
        model = _model(source, do, params)
        labels = model.states.get(treatment, [])
        values = [_value(model, treatment, value) for value in contrast or (labels if len(labels) == 2 else "01")]
        options = {"contrast": values, "level": level and _value(model, outcome, level), "method": method}
        result = model.check_adjustment(treatment, outcome, adjust_for or [], n, seed, **options)  # type: ignore[arg-type]
    if not as_json:
        typer.echo(str(result))
        return
    numbers = {
        name: None if math.isnan(each.value) else {"value": each.value, "stderr": each.stderr, "exact": each.exact}
        for name, each in result.estimates.items()
    }
    _print_json(
        {"treatment": treatment, "outcome": outcome, "adjust_for": adjust_for or [], "contrast": values}
        | {"valid": result.valid, "positivity": bool(result.positivity), "reason": result.reason, **numbers}
        | {"adjustment_sets": [sorted(each) for each in result.adjustment_sets], "seed": result.truth.seed}
    )


@app.command()
def show(source: Source, do: Do = None, params: Params = None, as_json: Json = False) -> None:
    """Print a model's equations and edges, as text that loads."""
    from scm.language.printer import quoted_name

    model = _model(source, do, params)
    graph = model.graph
    if as_json:
        described = {"variables": model.variables, "latent": model.latent, "edges": graph.edges, "text": str(model)}
        _print_json(described | {"params": dict(model.params), "states": dict(model.states)})
        return
    typer.echo(f"{model}\n\n# {len(graph.nodes)} variables, {len(graph.edges)} edges")
    for node in graph.nodes:
        if parents := graph.parents(node):
            typer.echo(f"# {', '.join(map(quoted_name, parents))} -> {quoted_name(node)}")


def _model(source: str, interventions: list[str] | None, params: list[str] | None) -> Model:
    from scm.loading import example, load

    model = example(source) if source.isidentifier() and not Path(source).is_file() else load(source)
    pairs = [setting.partition("=") for setting in params or []]
    if pairs:
        model = model.with_params({name.strip(): _number(name, value) for name, _, value in pairs})
    return model.do("\n".join(_equation(model, text) for text in interventions)) if interventions else model


def _equation(model: Model, text: str) -> str:
    """An intervention as the language spells it. A shell strips quotes, so names and labels may come bare."""
    from scm.language.printer import quoted_label, quoted_name

    name, _, value = (part.strip() for part in text.partition("="))
    if name not in model.variables:
        return text
    states = model.states.get(name, [])
    is_label = value in states or (states and value.isidentifier() and value not in model.variables)
    return f"{quoted_name(name)} = {quoted_label(value) if is_label else value}"


def _evidence(model: Model, settings: list[str] | None) -> dict[str, Any]:
    pairs = [[part.strip() for part in setting.partition("=")] for setting in settings or []]
    return {name: _value(model, name, value) for name, _, value in pairs}


def _value(model: Model, name: str, text: str) -> str | float:
    return text if name in model.states or name not in model.variables else _number(name, text)


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        raise SCMError(f"{name} needs a number, but got {text!r}") from None
    return int(value) if value.is_integer() else value


def _coordinates(data: Any) -> dict[str, Any]:
    return {"coords": {dim: data[dim].values.tolist() for dim in data.dims}}


def _progress(what: str) -> Any:
    console = Console(stderr=True)
    return console.status(what) if console.is_terminal else contextlib.nullcontext()


def _print_json(content: Any) -> None:
    typer.echo(json.dumps(content, allow_nan=False))


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    for heading in rows[0]:
        table.add_column(Text(heading), overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def main() -> None:
    try:
        app(prog_name="scm")
    except SCMError as error:
        sys.exit(f"error: {error}")
