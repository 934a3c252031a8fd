"""The benchmark's sections on exact answers, counterfactuals and sweeps. Each checks its answers against the peer's."""

import os
from pathlib import Path

import numpy as np
import peers
from timing import fresh, heading, ratio, row, seconds
from workloads import ancestors, as_text, random_nodes

import scm

ENGINES = "LazyPropagation", "VariableElimination"


def counterfactuals(quick):
    heading("Counterfactuals of 10^5 units with 100 additive variables, ms", "Equations", "scm", "DoWhy", "Ratio")
    for nonlinear in False, True:
        nodes = random_nodes(100, nonlinear)
        model = scm.parse(as_text(nodes))
        frame = scm.to_pandas(model.sample(10**5, seed=0))
        peer, ours = (
            peers.dowhy_counterfactuals(nodes, frame, 2),
            lambda m=model, f=frame: m.counterfactual(f, {"X2": 1}),
        )
        np.testing.assert_allclose(ours().to_dataarray()[..., 0].T, peer()[range(100)], atol=1e-9)
        times = seconds(ours) * 1e3, seconds(peer) * 1e3
        row("nonlinear" if nonlinear else "linear", *times, ratio(*times[::-1]))


def _cases(file, count, rows):
    """Random targets, each with rows of evidence on five other variables."""
    path = Path(os.environ["SCM_REFERENCE_DATA"]) / "bif" / file
    model, random = scm.load(path), np.random.default_rng(1)
    picks = [random.choice(model.variables, 6, replace=False).tolist() for _ in range(count)]
    return path, model, [(target, scm.to_pandas(model.sample(rows, seed=0, variables=seen))) for target, *seen in picks]


def exact(quick):
    columns = "Network", "scm", "pyAgrum", "pgmpy", "Ratio to pyAgrum", "Ratio to pgmpy"
    heading("One exact query with five observations, mean of 30 different ones, ms", *columns)
    for file in "alarm.bif", "andes.bif":
        path, model, cases = _cases(file, 30, 1)
        cases = [(target, table.iloc[0].to_dict()) for target, table in cases]
        gum, pgmpy = peers.pyagrum_posterior(path), peers.pgmpy_posterior(path)
        works = [
            lambda m=model, c=cases: [m.query(f"P({target})", given=seen).value.values for target, seen in c],
            *(lambda e=e, c=cases, gum=gum: [gum(e, target, [seen])[0] for target, seen in c] for e in ENGINES),
            lambda c=cases, pgmpy=pgmpy: [pgmpy(*case) for case in c],
        ]
        np.testing.assert_allclose(np.concatenate(works[0]()), np.concatenate(works[1]()), atol=1e-6)
        ours, *gums, theirs = (seconds(work) / len(cases) * 1e3 for work in works)
        row(file.split(".")[0], ours, min(gums), theirs, ratio(min(gums), ours), ratio(theirs, ours))


def rows(quick):
    heading("The same for 10,000 rows of evidence, mean of 5 queries, ms", "Network", "scm", "pyAgrum", "Ratio")
    for file in "alarm.bif", "andes.bif":
        path, model, cases = _cases(file, 5, 10**4)
        gum, records = peers.pyagrum_posterior(path), [(t, table.to_dict("records")) for t, table in cases]
        ours = seconds(lambda m=model, c=cases: [m.query(f"P({target})", given=table) for target, table in c])
        # pyAgrum is timed on the first 500 rows.
        theirs = 20 * min(
            seconds(lambda e=e, r=records, gum=gum: [gum(e, t, seen[:500]) for t, seen in r], 1) for e in ENGINES
        )
        row(file.split(".")[0], ours / 5 * 1e3, theirs / 5 * 1e3, ratio(theirs, ours))


def sweeps(quick):
    heading(
        "E[Y] under 100 do() values, 10^6 draws each, sampled, seconds",
        "Equations",
        "Ancestors",
        "scm",
        "NumPy",
        "Ratio",
    )
    for size, nonlinear in (10, False), (10, True), (100, False), (100, True):
        nodes, n = random_nodes(size, nonlinear), 2**20
        outcome = max(range(size), key=lambda index, nodes=nodes: len(ancestors(nodes, index)))
        needed = ancestors(nodes, outcome)
        # The worst case for sharing: the ancestor that reaches most of the others.
        treatment = max(needed, key=lambda cause, a=needed, nodes=nodes: sum(cause in ancestors(nodes, i) for i in a))
        model, text = scm.parse(as_text(nodes)), f"E[X{outcome}]"

        def ours(model=model, text=text, treatment=treatment, n=n):
            return model.do({f"X{treatment}": scm.sweep(np.linspace(1, 2, 100))}).query(text, n, 0, method="sample")

        peer = peers.numpy_mean(nodes, treatment, outcome, n)
        value, stderr = peer()
        assert abs(value - ours().value[0]) < 6 * stderr
        times = seconds(ours), 100 * seconds(peer)  # Each value costs NumPy the same, so one is timed.
        row("nonlinear" if nonlinear else "linear", len(needed), *times, ratio(*times[::-1]))


def first_answer(quick):
    heading("The first answer in a new process, after imports, seconds", "Model", "Query", "Seconds")
    for name, text in [
        ("burglary", "P(B=1 | W=1)"),
        ("firing_squad", "P(death{A=0} = 1 | death=1)"),
        ("mediator", "E[Y{X=1, M=M{X=0}} - Y{X=0}]"),
        ("instrument", "E[Y | X=1] - E[Y | X=0]"),
    ]:
        code = f"start = time.perf_counter(); scm.example({name!r}).query({text!r}); print(time.perf_counter() - start)"
        row(f"`{name}`", "`" + text.replace("|", "\\|") + "`", min(fresh(code)[0] for _ in range(3)))


SECTIONS = counterfactuals, exact, rows, sweeps, first_answer
