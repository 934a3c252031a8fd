"""The studies of docs/discovery.md, with their figures: python experiments/discovery_studies.py [study ...]"""

import sys
from pathlib import Path

import numpy as np
from timing import heading, row

import scm
from scm import discover, synthetic
from scm.plots import grid_figure

DOCS = Path(__file__).parent.parent / "docs"


def scaling():
    """PC against mRMR-PC and LCSCD."""
    cases = {"nodes": [50, 200, 500, 2000], "n": 5000, "kind": ["erdos_renyi", "small_world", "scale_free"]}
    results = scm.benchmark(["pc", "mrmr_pc", "lcscd"], cases, seeds=3)
    shown = ["seconds", "tests", "skeleton_f1"]
    means, errors = results[shown].mean("seed", skipna=False), results[shown].std("seed", ddof=1) / 3**0.5
    figure = grid_figure({name: (means[name], errors[name]) for name in shown}, "method", "nodes")
    for ax in figure.axes[:2]:
        ax.set_yscale("log")
    figure.savefig(DOCS / "scaling.png", dpi=80)
    heading("At 2,000 variables", "Graph", "Method", "Seconds", "Tests, millions", "Skeleton F1")
    for (kind, method), each in means.sel(nodes=2000).to_dataframe(["kind", "method"]).iterrows():
        row(kind, method, each.seconds, each.tests / 1e6, f"{each.skeleton_f1:.3f}")
    print(means.assign(refused=(results.error != "").sum("seed")).to_dataframe().round(3).to_string(), file=sys.stderr)


def collapse():
    """The sorting baselines, from classic to standardised data."""
    cases = {"nodes": 30, "n": 2000, "scale": ["classic", "standardized", "uumc", "dao"]}
    results = scm.benchmark(["var_sort", "r2_sort", "random_sort", "pc"], cases, seeds=20)
    figure = scm.plot_benchmark(results, "arrowhead_f1")
    figure.set_size_inches(5.5, 3.4)
    figure.savefig(DOCS / "collapse.png", dpi=100)
    heading("Arrowhead F1", "Scale", "Varsortability", "R²-sortability", *results.method.values)
    for scale in cases["scale"]:
        means = results.drop_vars("error").sel(scale=scale).mean("seed")
        row(scale, *(f"{value:.2f}" for value in [means.varsortability, means.r2_sortability, *means.arrowhead_f1]))


def levels():
    """How often each test rejects an independence that holds."""
    heading("Rejections at 0.05", "Test", "Mechanism", "200 rows", "1,000 rows", "5,000 rows")
    pairs = [("fisher_z", "linear"), ("fisher_z", "mlp"), ("chi_square", "discrete"), ("g_square", "discrete")]
    for test, mechanism in [*pairs, ("mixed", "mixed"), ("nonlinear", "mlp"), ("nonlinear", "heteroscedastic")]:
        cases = synthetic.datasets(150, 10, 5000, 0, edges_per_node=1.5, mechanism=mechanism)
        tables = ([discover.check_graph(c.graph, c.data.head(n), test=test) for n in (200, 1000, 5000)] for c in cases)
        shares = np.mean([[(table.p_value < 0.05).mean() for table in each] for each in tables], 0)
        row(test, mechanism, *(f"{share:.3f}" for share in shares))


if __name__ == "__main__":
    for study in sys.argv[1:] or ["scaling", "collapse", "levels"]:
        globals()[study]()
