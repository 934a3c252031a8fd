import pickle

import networkx as nx
import numpy as np
import pytest
from diagrams import random_case

import scm


def random_model(dag, observed, seed):
    random, lines = np.random.default_rng(seed), []
    for node in dag:
        parents = list(dag.predecessors(node))
        probs = random.uniform(0.05, 0.95, (2,) * len(parents)).round(3).tolist()
        lines.append(
            f"{'latent ' * (node not in observed)}{node} ~ Bernoulli({probs}{str(parents).replace(chr(39), '') * bool(parents)})"
        )
    return scm.parse("\n".join(lines))


def is_hedge(graph, xs, ys, hedge):
    projected = graph.project()
    arrows = nx.DiGraph([edge[::2] for edge in projected.edges if edge[1] == "-->"])
    arcs = nx.Graph([edge[::2] for edge in projected.edges if edge[1] == "<->"])
    for part in arrows, arcs:
        part.add_nodes_from(projected.nodes)
    leads = lambda within, start, ends: any(nx.has_path(arrows.subgraph(within), start, end) for end in ends)
    return (
        hedge.smaller < hedge.larger
        and hedge.larger & set(xs)
        and all(nx.is_connected(arcs.subgraph(part)) for part in hedge)
        and all(leads(hedge.larger, node, hedge.smaller) for node in hedge.larger)
        and all(node not in xs and leads(set(arrows) - set(xs), node, ys) for node in hedge.smaller)
    )


@pytest.mark.parametrize(("xs", "ys"), [("A", "B"), ("AC", "B"), ("A", "BD")])
def test_a_formula_equals_the_submodel_and_a_hedge_is_one(xs, ys):
    formulas = hedges = 0
    for seed in range(10**5):
        graph, dag = random_case(seed, "ABCDEF", density=0.45, confounding=0.2)
        if not nx.has_path(dag, "A", "B") or (
            any(True for _ in graph.adjustment_sets(list(xs), list(ys))) and seed % 20
        ):
            continue
        if found := graph.identify(list(xs), list(ys)):
            model = random_model(dag, set(graph.nodes) - graph.latent, seed)
            value, setting = found.evaluate(model), {x: (seed >> at) % 2 for at, x in enumerate(xs)}
            np.testing.assert_allclose(value.sel(setting).transpose(*ys), model.do(setting).joint(list(ys)), atol=1e-12)
            assert not set(found.formula) & graph.latent and found.hedge is None
            if (formulas := formulas + 1) == 70:
                break
        else:
            assert is_hedge(graph, xs, ys, found.hedge) and found.formula is None
            hedges += 1
    assert hedges > 50


def test_the_textbook_formulas():
    front = scm.parse_graph("X -> M -> Y <-> X").identify("X", "Y")
    assert str(front) == "P(Y | do(X)) = Σ_{M} P(M | X) Σ_{X'} P(X') P(Y | X', M)"
    assert front.latex == r"P(Y \mid \mathrm{do}(X)) = \sum_{M} P(M \mid X) \, \sum_{X'} P(X') \, P(Y \mid X', M)"
    assert r"\text{a\_b \& c}" in scm.Graph([("a_b & c", "Y")]).identify("a_b & c", "Y").latex
    assert scm.parse_graph("Y -> X").identify("X", "Y").formula == "P(Y | do(X)) = P(Y)"
    bow = scm.parse_graph("X -> Y <-> X").identify("X", "Y")
    with pytest.raises(scm.SCMError, match=r"\{X, Y\} and \{Y\} form a hedge"):
        bow.evaluate({"X": [0], "Y": [0]})


def test_the_napkin_on_a_model_and_on_its_data():
    dag = nx.DiGraph(["WZ", "ZX", "XY", "UW", "UX", "VW", "VY"])
    model = random_model(dag, set("WZXY"), 1)
    found, truth = model.graph.identify("X", "Y"), [model.do(X=x).joint("Y") for x in (0, 1)]
    assert found.formula.endswith("for any Z")
    np.testing.assert_allclose(found.evaluate(model), truth)
    np.testing.assert_allclose(found.evaluate(model.sample(400_000, seed=0)), truth, atol=0.01)


def nested(count):
    """Each A that is summed out cuts the next B from Y's district, so the sums nest, and their text grows fourfold."""
    steps = [f"A{at} -> B{at} -> Y; A{at} <-> Y" + f"; B{at} <-> A{at - 1}" * (at > 0) for at in range(count)]
    return scm.parse_graph("; ".join(steps)).identify([f"B{at}" for at in range(count)], "Y")


def test_a_deep_formula_gives_a_result_or_a_refusal():
    assert nested(4).formula.count("Σ") > 50
    deep = pickle.loads(pickle.dumps(nested(49)))
    assert deep and "is identified, by a formula of more than" in repr(deep) and deep._repr_latex_() is None
    with pytest.raises(scm.SCMError, match="too long to write"):
        _ = deep.latex
    names = ["Y", *(f"{letter}{at}" for letter in "AB" for at in range(49))]
    with pytest.raises(scm.SCMError, match="needs a table of"):
        deep.evaluate({name: [0, 1] for name in names})
    with pytest.raises(scm.SCMError, match="nests more than 100 sums"):
        nested(300)


def test_labels_and_mistakes_in_data():
    model = scm.example("kidney_stones")
    found, data = model.graph.identify("treatment", "recovered"), scm.to_pandas(model.sample(200_000, seed=0))
    assert found.evaluate(model).sel(treatment="open", recovered=1) == pytest.approx(0.8325462)
    assert found.evaluate(data).sel(treatment="open", recovered=1) == pytest.approx(0.8325462, abs=0.005)
    for table, message in [
        (data.query("size == 'small' or treatment == 'open'"), r"positivity fails for do\(treatment=puncture\)"),
        (data.drop(columns="size"), "unknown column 'size'"),
        (data.assign(size=np.arange(len(data)) / 7), "size must be discrete"),
        (data.mask(data.index.to_series() == 0, axis=0), "missing cells"),
    ]:
        with pytest.raises(scm.SCMError, match=message):
            found.evaluate(table)
