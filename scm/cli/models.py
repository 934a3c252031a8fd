"""The commands that need equations."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from scm import limits
from scm.cli.options import Device, Do, Given, Json, Method, Params, Seed, Source, Steps, evidence, model_from, value_of
from scm.cli.output import coordinates, print_json, print_table, progress

_PREVIEW_ROWS = 20
_JSON_BYTES = 100  # for each value: a Python float, and its text twice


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
    steps: Steps = None,
    long: Annotated[bool, typer.Option("--long", help="A row for each step, in place of a column.")] = False,
    device: Device = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv, .tsv, .parquet, .nc or .zarr.")] = None,
    as_json: Json = False,
) -> None:
    """Draw a sample, a part at a time. Without -o, a terminal shows its first rows and a pipe gets CSV."""
    from scm.arguments import checked_seed, stream_key
    from scm.datasets import to_pandas
    from scm.engine.sampling import checked_count
    from scm.formats import samples, tables
    from scm.tasks import progress_bar

    is_table = not output or samples.is_table_name(output)
    with progress("Sampling"):
        model, count, seed = model_from(source, do, params), checked_count(n), checked_seed(seed)
        options: dict[str, Any] = {"variables": variables or None, "dtype": dtype, "steps": steps, "device": device}
        plan, attrs, rows = model._source(**options), model._attrs(seed, stream), 0
    is_preview = not output and not as_json and sys.stdout.isatty()
    with progress_bar("Sampling", count) as advance:

        def frames(parts: Iterable[tuple[int, Any]]) -> Iterator[Any]:
            nonlocal rows
            for drawn, part in parts:
                rows += len(frame := to_pandas(part, long))
                yield frame
                advance(drawn)

        if given or not is_table or (not output and (as_json or is_preview)):
            options["chunks"] = plan.part_size if output and not given and samples.is_zarr(output) else None
            wanted = min(count, plan.part_size) if is_preview and not given else count
            data = model.sample(wanted, seed, given=evidence(model, given), stream=stream, **options)
            tables_of = frames([(count, data)])
        else:
            tables_of = frames(plan.parts(stream_key(seed, attrs["stream"]), count, attrs))
        if output and not is_table:
            samples.save(data, output, advance=lambda share: advance(share * count))
            rows = data.sizes["draw"]
        elif output:
            tables.write_tables(tables_of, output)
        elif as_json or is_preview:
            frame = next(tables_of)
        else:
            tables.write_csv(tables_of, sys.stdout.buffer)
    if as_json:
        limits.require_memory(0 if output else _JSON_BYTES * frame.size, "this sample as JSON")
        print_json({"n": rows, **attrs} | ({"output": str(output)} if output else {"data": frame.to_dict("list")}))
        return
    if is_preview:
        shown = frame.head(_PREVIEW_ROWS).map(lambda value: f"{value:.6g}" if isinstance(value, float) else str(value))
        print_table([list(frame.columns), *shown.to_numpy().tolist()])
    kept = f", as {rows:,} rows" * (rows != count and not is_preview)
    typer.echo(f"{count:,} draws from seed {seed}" + f" written to {output}" * bool(output) + kept, err=True)


def query(
    source: Source,
    text: Annotated[str, typer.Argument(metavar="QUERY", help="Such as 'P(B=1 | W=1)' or 'E[Y | do(X=1)]'.")],
    n: Annotated[float | None, typer.Option("-n", help="Draws. By default 1e6, and more if needed.")] = None,
    do: Do = None,
    params: Params = None,
    given: Given = None,
    method: Method = "auto",
    steps: Steps = None,
    device: Device = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Give a probability, a mean or a variance: exactly, or with its standard error."""
    with progress("Computing"):
        model = model_from(source, do, params)
        answer = model.query(text, n, seed, given=evidence(model, given), method=method, steps=steps, device=device)  # type: ignore[arg-type]
    if not as_json:
        typer.echo(f"{text} = {answer}" if isinstance(answer.value, float) else f"{text}\n{answer}")
        return
    numbers: dict[str, Any] = {"value": answer.value, "stderr": answer.stderr}
    if not isinstance(answer.value, float):
        numbers = {field: array.values.tolist() for field, array in numbers.items()} | coordinates(answer.value)
    print_json(
        {"query": text, **numbers, "exact": answer.exact, "n": answer.n, "seed": answer.seed, "note": answer.note}
    )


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
    with progress("Sampling"):
        model = model_from(source, do, params)
        chosen = [value_of(model, treatment, value) for value in values or []]
        result = model.compare(treatment, outcome, n, seed, values=chosen or None, method=method)  # type: ignore[arg-type]
    if not as_json:
        print_table(result.rows())
        typer.echo("\n".join(result.remarks()))
        return
    numbers = {
        name: array.astype(object).where(array.notnull(), None).values.tolist() for name, array in result.data.items()
    }
    print_json(
        {"treatment": treatment, "outcome": outcome, **coordinates(result.data), **numbers, **result.data.attrs}
        | {"confounded": not result.backdoor, "reason": result.backdoor.reason}
        | {"adjustment_sets": [sorted(each) for each in result.adjustment_sets]}
    )
