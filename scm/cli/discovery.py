"""The commands that generate data, discover graphs and score methods."""

from __future__ import annotations

import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from scm.cli.options import Device, Json, Seed
from scm.cli.output import print_json, print_table, progress
from scm.errors import SCMError, unknown

_METHODS = "pc, fci, ic, ic_star, mrmr_pc, lcscd, precision_graph, var_sort, r2_sort or random_sort"
_SHOWN_SCORES = ["shd", "skeleton_f1", "arrowhead_f1", "aid", "seconds"]
_HELP = {
    "nodes": "Observed variables.",
    "n": "Rows; 1e4 works.",
    "edges_per_node": "The number of edges over that of nodes.",
    "kind": "erdos_renyi, scale_free, small_world, block, layered, chain or tree.",
    "latents": "Latent confounders.",
    "mechanism": "linear, polynomial, mlp, gaussian_process, post_nonlinear, heteroscedastic, discrete or mixed.",
    "noise": "normal, laplace, uniform, exponential, gumbel, logistic, student_t or cauchy.",
    "scale": "standardized, classic, uumc or dao.",
}


def _setting(name: str) -> Any:
    return typer.Option("-n" if name == "n" else f"--{name.replace('_', '-')}", help=_HELP[name])


def generate(
    output: Annotated[Path, typer.Option("--output", "-o", help="A .nc file, for the data and all its truth.")],
    nodes: Annotated[int, _setting("nodes")] = 20,
    n: Annotated[float, _setting("n")] = 1000,
    edges_per_node: Annotated[float, _setting("edges_per_node")] = 2,
    kind: Annotated[str, _setting("kind")] = "erdos_renyi",
    latents: Annotated[int, _setting("latents")] = 0,
    mechanism: Annotated[str, _setting("mechanism")] = "linear",
    noise: Annotated[str, _setting("noise")] = "normal",
    scale: Annotated[str, _setting("scale")] = "standardized",
    environments: Annotated[int, typer.Option(help="Further samples, each with one variable intervened on.")] = 0,
    intervention: Annotated[str, typer.Option(help="hard or shift.")] = "hard",
    count: Annotated[int | None, typer.Option(help="Make so many models, each with its data.")] = None,
    table: Annotated[Path | None, typer.Option(help="Also write the rows alone, as .csv, .tsv or .parquet.")] = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Make a random graph, a model of it and data."""
    from scm import synthetic
    from scm.formats import netcdf, tables

    netcdf.require_name(output)
    if table:
        tables.require_format(table)
    if count is not None and (environments or table):
        raise SCMError("--environments and --table are for one model, so they take no --count")
    settings: dict[str, Any] = {"nodes": nodes, "n": n, "seed": seed, "edges_per_node": edges_per_node, "kind": kind}
    settings |= {"latents": latents, "mechanism": mechanism, "noise": noise, "scale": scale}
    with progress("Generating"):
        if count is not None:
            made: Any = synthetic.datasets(count, **settings)
        else:
            made = synthetic.dataset(**settings, environments=environments, intervention=intervention)
        made.save(output)
        if table:
            tables.write_table(made.pooled().reset_index(drop=not environments), table)
    sortability = made.sortability if count is None else {}
    if as_json:
        print_json({"output": str(output), "seed": made.seed, "count": count or 1, **made.settings, **sortability})
    else:
        typer.echo("\n".join([f"{made} written to {output}", *(f"{k}: {v:.2f}" for k, v in sortability.items())]))


def discover(
    source: Annotated[Path, typer.Argument(metavar="DATA", help="A CSV, TSV, Parquet or NetCDF table.")],
    method: Annotated[str, typer.Option(help=f"{_METHODS}; or causal_relations.")] = "pc",
    alpha: Annotated[float | None, typer.Option(help="The level of each test: 0.01 by default.")] = None,
    test: Annotated[str | None, typer.Option(help="fisher_z, chi_square, g_square, mixed or nonlinear.")] = None,
    max_given: Annotated[int | None, typer.Option(help="The most variables to condition on.")] = None,
    drop: Annotated[list[str] | None, typer.Option(help="Leave this column out.")] = None,
    categorical: Annotated[list[str] | None, typer.Option(help="Just these columns of numbers are categories.")] = None,
    require: Annotated[list[str] | None, typer.Option(help="An arrow, as 'A->B'.")] = None,
    forbid: Annotated[list[str] | None, typer.Option(help="An arrow, as 'A->B'.")] = None,
    tier: Annotated[list[str] | None, typer.Option(help="The next variables in time, as A,B.")] = None,
    truth: Annotated[Path | None, typer.Option(help="A graph to score against. A generated file has its own.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Save the graph, by its suffix.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Also draw the graph, into a .png, .svg or .pdf file.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find the graphs that fit a table."""
    import inspect

    from scm import discover as methods
    from scm import metrics
    from scm.graph.reading import load_graph

    known: dict[str, Any] = methods.METHODS | {"causal_relations": methods.causal_relations}
    if method not in known:
        raise SCMError(unknown("method", method, known))
    if (is_list := method == "causal_relations") and (truth or output or plot):
        raise SCMError("causal_relations gives a list and no graph, so it takes no --truth, --output or --plot")
    with progress("Searching"):
        frame, graph = _table(source)
        for name in set(drop or ()).difference(frame.columns):
            raise SCMError(unknown("column", name, frame.columns))
        tiers = [[text] if text in frame else [name.strip() for name in text.split(",")] for text in tier or []]
        given: dict[str, Any] = {"alpha": alpha, "test": test, "max_given": max_given, "categorical": categorical}
        given |= {"required": _arrows(require), "forbidden": _arrows(forbid), "tiers": tiers, "device": device}
        options = {name: value for name, value in given.items() if value is not None and value != []}
        takes = {*inspect.signature(known[method]).parameters}
        for name in options.keys() - takes - (methods.Options.__annotations__.keys() if "options" in takes else set()):
            raise SCMError(f"{method} does not take {name}")
        found = known[method](frame.drop(columns=drop or []), **options)
    if is_list:
        _print_relations(found, as_json)
        return
    if graph and drop:
        graph = type(graph)(graph.edges, graph.nodes, [*graph.latent, *drop])
    scores = metrics.score(found, load_graph(truth) if truth else graph) if truth or graph else {}
    if output:
        found.save(output)
    if plot:
        from scm.graph.picture import Drawing

        Drawing(found, (), None).save(plot)
    if as_json:
        described = {"method": method, "test": found.test, "tests": found.tests, "kind": found.kind}
        print_json(described | {"variables": found.nodes, "edges": found.edges, "scores": scores})
        return
    typer.echo("\n".join([*(" ".join(edge) for edge in found.edges), *(f"# {k}: {v:.3g}" for k, v in scores.items())]))
    tests = f", from {found.tests:,} {found.test} tests" * bool(found.test)
    typer.echo(
        f"{len(found.edges):,} edges among {len(found.nodes):,} variables and {len(frame):,} rows{tests}", err=True
    )


def _table(source: Path) -> tuple[Any, Any]:
    """With its true graph, if it has one."""
    from scm.columns import as_frame
    from scm.formats import netcdf

    if not netcdf.is_netcdf(source) or "scm_datasets" not in netcdf.attributes(source):
        return as_frame(source), None
    from scm import synthetic

    if not isinstance(case := synthetic.load(source), synthetic.Case):
        raise SCMError(f"{source} holds {len(case):,} data sets. Run them all with: scm benchmark --cases {source}")
    return as_frame(case.data), case.graph


def _arrows(texts: list[str] | None) -> list[tuple[str, ...]]:
    return [tuple(name.strip() for name in text.replace("-->", "->").split("->")) for text in texts or []]


def _print_relations(relations: Any, as_json: bool) -> None:
    if not as_json:
        typer.echo("\n".join(map(repr, relations)) or "The independences show no relation.")
        return
    witnesses = lambda each: [{"variable": name, "context": sorted(context)} for name, context in each.witnesses]
    print_json({"tests": relations.tests, "relations": [vars(r) | {"witnesses": witnesses(r)} for r in relations]})


def benchmark(
    methods: Annotated[list[str], typer.Argument(metavar="METHOD...", help=f"{_METHODS}; or module:function.")],
    nodes: Annotated[list[int] | None, _setting("nodes")] = None,
    n: Annotated[list[float] | None, _setting("n")] = None,
    edges_per_node: Annotated[list[float] | None, _setting("edges_per_node")] = None,
    kind: Annotated[list[str] | None, _setting("kind")] = None,
    latents: Annotated[list[int] | None, _setting("latents")] = None,
    mechanism: Annotated[list[str] | None, _setting("mechanism")] = None,
    noise: Annotated[list[str] | None, _setting("noise")] = None,
    scale: Annotated[list[str] | None, _setting("scale")] = None,
    seeds: Annotated[int | None, typer.Option(help="Data sets for each setting: 5 by default.")] = None,
    cases: Annotated[Path | None, typer.Option(help="A file from scm generate, in place of the settings.")] = None,
    against: Annotated[str, typer.Option(help="class or dag.")] = "class",
    convention: Annotated[str | None, typer.Option(help="Of matrices: causal-learn or pcalg_pag.")] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Keep scores here as they come, and resume from it.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Every score: .nc, .csv or .parquet.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the mean SHD, into a .png, .svg or .pdf file.")] = None,
    as_json: Json = False,
) -> None:
    """Score methods on generated data. A setting that is given several times makes a grid."""
    from scm import benchmarking, synthetic
    from scm.formats import netcdf, tables
    from scm.graph.picture import require_picture, save_figure

    given: dict[str, Any] = {"nodes": nodes, "n": n and [int(v) if v.is_integer() else v for v in n], "kind": kind}
    given |= {"edges_per_node": edges_per_node, "latents": latents, "mechanism": mechanism, "noise": noise}
    grid = {name: values for name, values in (given | {"scale": scale}).items() if values}
    if cases and grid:
        raise SCMError("--cases holds its data, so it takes no settings")
    if output and not netcdf.is_netcdf(output):
        tables.require_format(output)
    if plot:
        require_picture(plot)
    options: dict[str, Any] = {"against": against, "convention": convention, "checkpoint": checkpoint}
    named = {name: _imported(name) if ":" in name else name for name in methods}
    results = benchmarking.benchmark(named, synthetic.load(cases) if cases else grid, seeds, **options)
    frame = results.to_dataframe(dim_order=list(results.shd.dims)).reset_index()
    if output:
        netcdf.write(results, output) if netcdf.is_netcdf(output) else tables.write_table(frame, output)
    if plot:
        save_figure(benchmarking.plot_benchmark(results), plot)
    if as_json:
        print_json(frame.to_dict("records"))
        return
    groups = frame.assign(failed=frame.error != "").groupby(["method", *grid], sort=False)
    means = groups[_SHOWN_SCORES].mean().map("{:.3g}".format).assign(failed=groups.failed.sum()).reset_index()
    print_table([list(means.columns), *means.astype(str).to_numpy().tolist()])
    for name, error in frame[frame.error != ""].groupby("method").error.first().items():
        typer.echo(f"{name} failed with {error}", err=True)


def _imported(name: str) -> Any:
    sys.path.append("")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SCMError(f"cannot import {name}: {error}") from None
    finally:
        sys.path.remove("")
