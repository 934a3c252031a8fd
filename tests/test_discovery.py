import json
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from diagrams import random_case, subsets
from hypothesis import given
from hypothesis import strategies as st

import scm
from scm import discover
from scm.synthetic import dataset, random_dag

seeds = st.integers(0, 10**6)


def skeleton(graph):
    return {frozenset(edge[::2]) for edge in graph.edges}


@given(seeds, st.integers(1, 9), st.floats(0.5, 2.5))
def test_the_oracle_gives_the_true_cpdag(seed, size, density):
    graph = random_dag(size, density, seed=seed)
    for found in discover.ic(graph), discover.pc(graph), discover.lcscd(graph, rough=seed % 2, part_size=3):
        assert found == graph.cpdag() and found.nodes == graph.nodes and found.tests >= size * (size - 1) // 2
        assert len(found.separating_sets) + len(found.edges) == size * (size - 1) // 2
        assert all(graph.is_d_separated(a, b, given) for (a, b), given in found.separating_sets.items())
    assert discover.precision_graph(graph) == graph.moralize()


def test_lcscd_splits_and_needs_its_last_test(monkeypatch):
    graphs = [random_dag(30, 1.3, "small_world", seed) for seed in range(12)]
    run = lambda: [discover.lcscd(graph, part_size=5) == graph.cpdag() for graph in graphs]
    assert all(run())
    thin = discover.search.Search.thin
    monkeypatch.setattr(discover.search.Search, "thin", lambda *args, **more: args[2:] or thin(*args, **more))
    assert not all(run())


def test_fci_gives_the_true_pag():
    for seed in range(250):
        graph = random_case(seed, "ABCDEFGHI", 0.25, 0.15)[0] if seed % 2 else random_dag(12, 1.2, seed=seed, latents=6)
        assert discover.fci(graph) == graph.pag(), seed


def test_fci_on_tetrads_cases(reference_data):
    for case in json.loads((reference_data / "tetrad" / "fci_oracle_cases.json").read_text())["cases"]:
        graph = scm.Graph([tuple(edge) for edge in case["dag"]], case["nodes"], case["latent"])
        assert set(map(tuple, case["pag"])) and discover.fci(graph) == scm.MixedGraph(
            map(tuple, case["pag"]), set(case["nodes"]) - set(case["latent"])
        )


def test_fci_looks_beyond_the_neighbours():
    # Only a set with C, which is next to neither, separates A from E (Spirtes, Glymour and Scheines, chapter 6).
    graph = scm.parse_graph("A <-> B; D <-> E; C -> B -> E; C -> D -> A")
    assert {"A", "E"} in skeleton(discover.pc(graph))
    found = discover.fci(graph)
    assert found == graph.pag() and found.separating_sets["E", "A"] == {"B", "C", "D"}


def test_fci_under_selection():
    ring = "dag { S1 [selected] S2 [selected] S3 [selected] S4 [selected] {A B} -> S1 {B C} -> S2 {C D} -> S3 {D A} -> S4 A -> E -> F }"
    wanted = [*((a, "---", b) for a, b in ["AB", "BC", "CD", "AD"]), ("A", "--o", "E"), ("E", "--o", "F")]
    assert discover.fci(scm.parse_graph(ring)) == scm.MixedGraph(wanted)
    assert {mark for _, mark, _ in discover.fci(scm.parse_graph(ring), selection=False).edges} == {"o-o"}


@given(seeds)
def test_every_mark_is_true_under_selection(seed):
    plain, _ = random_case(seed, "ABCDEFGHIJ", 0.25, 0.05, 0)
    graph = scm.Graph(plain.edges, plain.nodes, selected=plain.nodes[-3:])
    for a, mark, b in discover.fci(graph).edges:
        for node, end, other in (a, mark[0], b), (b, mark[2], a):
            assert end == "o" or (end == "-") == (node in graph.ancestors([other, *graph.selected]))


@given(seeds)
def test_what_ic_star_marks_is_true(seed):
    graph, _ = random_case(seed, "ABCDEFGH", 0.3, 0.1)
    found = discover.ic_star(graph)
    assert skeleton(found) == skeleton(graph.mag())
    for a, mark, b in found.edges:
        assert mark != "-->" or a in graph.ancestors(b)
        assert mark[2] != ">" or b not in graph.ancestors(a)
        assert mark[0] != "<" or a not in graph.ancestors(b)


def test_ic_star_on_the_sprinkler():
    found = discover.ic_star(scm.parse_graph("a -> {b c} -> d -> e"))
    assert set(found.edges) == {
        ("a", "o-o", "b"),
        ("a", "o-o", "c"),
        ("b", "o->", "d"),
        ("c", "o->", "d"),
        ("d", "-->", "e"),
    }


@given(seeds, st.booleans())
def test_knowledge_gives_what_all_fitting_dags_share(seed, has_tiers):
    graph, random = random_dag(5, 1.5, seed=seed), np.random.default_rng(seed)
    arrows, order = [edge[::2] for edge in graph.edges], list(nx.topological_sort(graph.to_networkx()))
    required = [arrow for arrow in arrows if random.random() < 0.15]
    forbidden = [(a, b) for a in order for b in order if a != b and (a, b) not in arrows and random.random() < 0.25]
    tiers = [order[:2], order[3:]] if has_tiers else [[], []]
    fitting = []
    for turned in subsets(arrows):
        option = {arrow[::-1] if arrow in turned else arrow for arrow in arrows}
        is_barred = option & {*forbidden, *((b, a) for a in tiers[0] for b in tiers[1])} or not option >= {*required}
        is_dag = not is_barred and nx.is_directed_acyclic_graph(nx.DiGraph(option))
        fitting += [option] if is_dag and scm.Graph(option, order).is_markov_equivalent(graph) else []
    wanted = [(a, "-->" if all((a, b) in option for option in fitting) else "---", b) for a, b in arrows]
    assert discover.pc(graph, required=required, forbidden=forbidden, tiers=tiers) == scm.MixedGraph(wanted, order)


def test_meeks_fourth_rule():
    graph = scm.parse_graph("a -> {b c d}; c -> d -> b")
    assert ("a", "-->", "b") in discover.pc(graph, required=[("c", "d")]).edges


def test_knowledge_outranks_the_data():
    graph = scm.parse_graph("A -> B; C")
    assert discover.pc(graph, required=[("C", "A")], forbidden=[("A", "B"), ("B", "A")]).edges == (("C", "-->", "A"),)
    assert discover.fci(graph, tiers=["B", "A"]).edges == (("B", "o->", "A"),)


def relations(text, **options):
    return {(r.kind, r.x + r.y) for r in discover.causal_relations(scm.parse_graph(text), **options)}


def test_relations_in_textbook_graphs():
    potential = {("potential", pair) for pair in ["AC", "BC", "CD", "FD"]}
    assert relations("{A B} -> C -> D -> E; F -> D") == potential | {("genuine", pair) for pair in ["CD", "DE", "CE"]}
    assert ("spurious", "XY") in relations("A -> X <-> Y <- B")
    assert all(kind != "spurious" for kind, _ in relations("A -> X -> M -> Y <- B"))
    assert not relations("Z -> X -> Y") and relations("Z -> X -> Y", tiers=[*"ZXY"]) == {("genuine", "XY")}
    assert ("spurious", "XY") in relations("Z -> X <-> Y", tiers=[*"ZXY"])


@given(seeds, st.booleans())
def test_relations_are_true_and_so_are_their_witnesses(seed, has_time):
    graph, dag = random_case(seed, "ABCDEF", 0.35, 0.15, 0)
    order = [node for node in nx.topological_sort(dag) if node in graph.nodes]
    for each in discover.causal_relations(graph, tiers=order * has_time):
        x, y = each.x, each.y
        assert y not in graph.ancestors(x) or each.kind == "spurious"
        for z, context in each.witnesses[:1]:
            if each.kind == "potential":
                assert graph.is_d_separated(x, z, context) and not graph.is_d_separated(z, y, context)
            elif each.kind == "genuine":
                assert graph.is_d_separated(z, y, {x, *context}) and not graph.is_d_separated(z, y, context)
            else:
                assert graph.is_d_separated(z, y, context) and not graph.is_d_separated(z, x, context)
        assert each.kind != "genuine" or x in graph.ancestors(y)
        assert each.kind != "spurious" or not {(x, "-->", y), (y, "-->", x)} & set(graph.edges)


@pytest.mark.parametrize("method", ["pc", "fci", "mrmr_pc", "lcscd", "precision_graph"])
@pytest.mark.parametrize("mechanism", ["linear", "discrete"])
def test_the_order_and_the_names_of_columns_change_nothing(method, mechanism):
    frame = dataset(12, 300, 1, mechanism=mechanism).pooled()
    found = discover.METHODS[method](frame, 0.1)
    for seed in range(3):
        shuffled = frame.sample(frac=1, axis=1, random_state=seed)
        assert discover.METHODS[method](shuffled, 0.1) == found
        bare = discover.METHODS[method](shuffled.astype(float).to_numpy(), 0.1)
        names = dict(zip(bare.nodes, shuffled))
        assert scm.MixedGraph([(names[a], mark, names[b]) for a, mark, b in bare.edges], frame.columns) == found


def test_pc_has_the_skeleton_of_the_plain_algorithm():
    def p_value(x, y, given):
        inverse = np.linalg.inv(np.corrcoef(np.column_stack([x, y, given]).T))
        z = np.arctanh(inverse[0, 1] / (inverse[0, 0] * inverse[1, 1]) ** 0.5) * (len(x) - given.shape[1] - 3) ** 0.5
        return 2 * scm.independence.gaussian.special.ndtr(-abs(z))

    for seed in range(4):
        values = dataset(11, 400, seed).pooled().to_numpy()
        graph = nx.complete_graph(11)
        for size in range(10):
            sets = lambda a, b, size=size, graph=graph: combinations(set(graph[a]) - {b}, size)
            is_apart = lambda a, b, v=values: any(p_value(v[:, a], v[:, b], v[:, s]) > 0.05 for s in sets(a, b))  # noqa: B023
            graph.remove_edges_from([(a, b) for a, b in graph.edges if is_apart(a, b) or is_apart(b, a)])
        found = discover.pc(values, 0.05)
        assert skeleton(found) == {frozenset(f"X{end + 1}" for end in edge) for edge in graph.edges}
        assert skeleton(discover.pc(values, 0.05, test=p_value)) == skeleton(found)
        scm.Graph([edge for edge in found.edges if edge[1] == "-->"])  # It has no cycle.


@pytest.mark.parametrize(
    ("method", "mechanism", "test"),
    [
        ("pc", "linear", "fisher_z"),
        ("pc", "discrete", "chi_square"),
        ("pc", "mixed", "mixed"),
        ("mrmr_pc", "linear", "fisher_z"),
        ("lcscd", "linear", "fisher_z"),
    ],
)
def test_sparse_graphs_are_recovered_from_data(method, mechanism, test):
    case = dataset(40 if test == "fisher_z" else 10, 4000, 0, edges_per_node=1, mechanism=mechanism)
    found = discover.METHODS[method](case.data)
    assert found.test == test and scm.metrics.score(found, case.graph)["skeleton_f1"] > 0.9


def test_mrmr_keeps_to_its_candidates():
    case = dataset(15, 2000, 0)
    assert max(map(len, discover.mrmr_pc(case.data, candidates=1).separating_sets.values())) == 2
    information = np.array([[0, 9, 8, 5], [9, 0, 7, 1], [8, 7, 0, 1], [5, 1, 1, 0]], float)
    assert discover.scalable._candidates(information, 2)[0].tolist() == [1, 3]


def test_the_precision_graph_is_the_moral_graph():
    case = dataset(15, 50_000, 0, edges_per_node=1)
    assert discover.precision_graph(case.data, 1e-4) == case.graph.moralize() != case.graph.cpdag()


@pytest.mark.parametrize(("data", "graph", "test"), [("linear", "linear", "fisherz"), ("discrete", "chi_sq", "chisq")])
def test_skeletons_equal_tetrads_and_causal_learns(reference_data, data, graph, test):
    path = reference_data / "tetrad" / f"data_{data}_1.txt.gz"
    found = discover.pc(path, 0.05)
    assert skeleton(found) == skeleton(scm.load_graph(reference_data / "tetrad" / f"tetrad_graph_{graph}_1.txt"))
    peer = pytest.importorskip("causallearn.search.ConstraintBased.PC")
    matrix = peer.pc(np.loadtxt(path, skiprows=1), 0.05, test, show_progress=False).G.graph
    assert skeleton(found) == {frozenset(found.nodes[end] for end in pair) for pair in np.argwhere(matrix)}


def test_the_baselines_collapse_on_standardized_data():
    def mean_f1(by, scale):
        cases = [dataset(20, 1000, seed, scale=scale) for seed in range(6)]
        found = [discover.sort_and_regress(case.data, by, 0) for case in cases]
        return np.mean([scm.metrics.score(f, case.graph, "dag")["arrowhead_f1"] for f, case in zip(found, cases)])

    assert mean_f1("variance", "classic") > 0.8 and mean_f1("r2", "classic") > mean_f1("random", "classic") + 0.1
    assert max(mean_f1(by, "standardized") for by in ("variance", "r2")) < 0.4


def test_the_regression_is_scikit_learns():
    linear_model = pytest.importorskip("sklearn.linear_model")
    for seed in range(4):
        values = dataset(12, 300, seed, scale="classic").pooled().to_numpy()
        order, wanted = np.argsort(values.var(0)), set()
        for at in range(1, 12):
            inputs, target = values[:, order[:at]], values[:, order[at]]
            scales = abs(linear_model.LinearRegression().fit(inputs, target).coef_)
            weights = linear_model.LassoLarsIC("bic").fit(inputs * scales, target).coef_
            wanted |= {(f"X{parent + 1}", "-->", f"X{order[at] + 1}") for parent in order[:at][weights != 0]}
        assert set(discover.sort_and_regress(values).edges) == wanted


def test_a_search_that_would_not_end_is_refused(monkeypatch):
    with pytest.raises(scm.SCMError, match="Use pc or fci, or pass max_given="):
        discover.ic(dataset(60, 100, 0).data)
    monkeypatch.setattr(scm.independence.batches.Test, "most_tests", 1000)
    with pytest.raises(scm.SCMError, match=r"hub, .* candidates. Pass max_given=3"):
        discover.pc(star := scm.Graph([("hub", f"X{at}") for at in range(16)]))
    assert discover.pc(star, max_given=2) == star.cpdag()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "alpha must be between"),
        ({"test": "fisherz"}, "Did you mean 'fisher_z'"),
        ({"max_depth": 2}, "unknown option 'max_depth'"),
        ({"required": [("X1", "X9")]}, "unknown variable 'X9'"),
        ({"required": [("X1", "X2"), ("X2", "X1")]}, "cycle"),
        ({"required": [("X1", "X2")], "tiers": ["X2", "X1"]}, "runs back in time"),
        ({"tiers": ["X2", ["X1", "X2"]]}, "X2 is in two tiers"),
        ({"test": lambda x, y, z: 2}, "p-value from 0 to 1"),
        ({"test": "chi_square"}, "has 200 categories"),
        ({"device": "tpu"}, "no device 'tpu'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(scm.SCMError, match=message):
        discover.pc(np.random.default_rng(0).normal(size=(200, 3)), **options)
