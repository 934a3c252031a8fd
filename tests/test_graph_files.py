import json
import pickle
from itertools import combinations, pairwise
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from diagrams import random_case
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colors, pyplot
from typer.testing import CliRunner

import scm
from scm import cli

matplotlib.use("agg")

FULL = scm.parse_graph(
    'dag { X [exposure, pos="0,1.5"] Y [o] U [latent] Z [adjusted] alone; {U Z} -> X -> Y <-> X; U -> Y }'
)
PAG = scm.MixedGraph(
    [("A", "o->", "B"), ("B", "o-o", "C"), ("C", "--o", "D"), ("D", "---", "E"), ("A", "<->", "E"), ("A", "D")]
)


@pytest.mark.parametrize("name", ["g.dagitty", "g.txt.gz", "g.tetrad", "g.csv", "g.dot"])
def test_round_trips(name, tmp_path):
    for graph in FULL, PAG:
        graph.save(tmp_path / name)
        again = scm.load_graph(tmp_path / name)
        assert again == graph == pickle.loads(pickle.dumps(graph)) and type(again) is type(graph)
    FULL.save(tmp_path / name)
    again = scm.load_graph(tmp_path / name)
    assert ((again.exposure, again.outcome, again.adjusted) == ({"X"}, {"Y"}, {"Z"})) == (
        name not in ("g.tetrad", "g.dot")
    )
    assert (again.positions == {"X": (0, 1.5)}) == (name in ("g.dagitty", "g.txt.gz"))


@pytest.mark.parametrize(
    ("name", "form"), [("g.txt", "dagitty"), ("g.dot", "dot"), ("g.csv", "edges"), ("g.csv", "matrix")]
)
def test_odd_names_stay_text(name, form, tmp_path):
    names = ["=1+1", 'a "b", c', "血压", "x\\", "dag", "a;b", "7", "node", "'=x", "a -> b", "#c", "from", "to", "Dag"]
    graph = scm.Graph(pairwise(names))
    graph.save(tmp_path / name, form)
    assert scm.load_graph(tmp_path / name) == graph
    assert '"=1+1"' not in graph.to_text("edges") and '"b"' not in graph.to_text("mermaid")
    assert set(names) <= {node.text for node in ElementTree.fromstring(graph._repr_svg_()).iter()}
    with pytest.raises(scm.SCMError, match="cannot hold"):
        graph.save(tmp_path / name, "tetrad")
    assert scm.load_graph(tmp_path / name) == graph


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.txt", '\ufeff// a note\r\nDAG {\r\n A -> B [pos="1,2"]; C <- B\r\n bb="0,0,1,1" }'),
        ("g.dot", "strict digraph G { rankdir=LR; node [shape=box]; /* x */ A -> B; C -> B [dir=back] }"),
        (
            "g.txt",
            "My graph\nGraph Nodes:\nA,B,C\n\nGraph Edges:\n1. A --> B dd nl\n2. C <-- B\n\nGraph Attributes:\nScore: 3",
        ),
        ("g.csv", "\ufeffMy graph, drawn by hand;;\r\n;;\r\nTo;weight;From\r\nB;0,5;A\r\n\r\nC;1;B\r\n"),
        ("g.csv", '"","from","to"\n"1","A","B"\n"2","B","C"\n'),
        ("g.csv", "A, B\nB, C\n"),
        ("g.tsv", "A\t-->\tB\nC\t<--\tB\n"),
        ("g.csv", "Effects\n,A,B,C\nC,0,0,0\nA,0,-0.5,\nB,FALSE,0,TRUE\n"),
        ("g.csv", "A;B;C\n0;0,7;0\n0;0;1\n0;0;0\n"),
    ],
)
def test_files_as_people_save_them(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    assert scm.load_graph(tmp_path / name) == scm.Graph([("A", "B"), ("B", "C")])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.txt", "dag {\nA -> B\nB => C }", "line 3, column 4: unexpected '>'"),
        ("g.txt", "dag { A -> ", "not closed"),
        ("g.txt", "dag { U [latnet] }", "Did you mean 'latent'"),
        ("g.txt", 'dag { U [pos="1"] }', "expected a position"),
        ("g.txt", "dag { A -> B -> C -> A }", "cycle"),
        ("g.txt", "", "no nodes"),
        ("g.txt", "Graph Nodes:\nA;B\nGraph Edges:\n1. A --> b", "line 4: unknown node 'b'. Did you mean 'B'"),
        ("g.txt", "Graph Nodes:\nA;B\nGraph Edges:\n1. A ==> B", "line 4: expected an edge"),
        ("g.csv", "left,right\nA,B\n", "heading from,to"),
        ("g.csv", "from,to\nA,B\nC\n", "line 3"),
        ("g.csv", "from,to\nage,B\nAge,C\n", "'age' and 'Age' look like one node"),
        ("g.csv", ",A,B,C\nA,0,1,0\nB,0,0,0\nD,0,0,0\n", "name 'C', 'D'"),
        ("g.csv", "from,to,mark\nA,B,=>\n", "line 2: expected a mark"),
        ("g.csv", ",A,B\nA,0,-1\nB,1,0\n", "both ways"),
        ("g.csv", ",A,B\nA,0,NA\nB,0,0\n", "line 2: expected a number"),
    ],
)
def test_mistakes(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(scm.SCMError, match=message):
        scm.load_graph(tmp_path / name)


@given(
    st.lists(
        st.sampled_from(
            [
                *'AB{}[]=,;"\n 01',
                "->",
                "<->",
                "@-@",
                "dag",
                "e",
                "pos",
                "from,to",
                "dir",
                "both",
                "Graph Nodes:",
                "Graph Edges:",
            ]
        ),
        max_size=14,
    )
)
def test_any_text_gives_a_graph_or_a_message(tmp_path_factory, pieces):
    for name in "g.txt", "g.csv":
        (path := tmp_path_factory.getbasetemp() / name).write_text("".join(pieces))
        try:
            assert scm.load_graph(path).nodes
        except scm.SCMError as error:
            assert name in str(error)


@pytest.mark.parametrize("seed", range(6))
def test_a_layered_picture_points_down_and_keeps_clear(seed):
    graph = random_case(seed, "ABCDEFGHIJ", density=0.3)[0]
    (ax,) = graph.plot().axes
    places = {text.get_text(): np.array(text.get_position()) for text in ax.texts}
    assert all(abs(a - b).max() > 25 for a, b in combinations(places.values(), 2))
    for (a, mark, b), line in zip(graph.edges, ax.lines, strict=True):
        assert mark == "<->" or places[a][1] > places[b][1]
        assert all(np.hypot(*(line.get_xydata() - place).T).min() > 9 for place in places.values())
    pyplot.close("all")


def test_a_path_is_highlighted_and_positions_are_kept():
    graph = scm.parse_graph('X [pos="0,1"] Y [pos="2,1"] Z [pos="1,0"] X <- Z -> Y <- X')
    (ax,) = graph.plot(next(path for path in graph.open_paths("X", "Y") if not path.is_causal)).axes
    x, y, z = (text.get_position() for text in ax.texts)
    assert x[0] < z[0] < y[0] and z[1] > x[1] == y[1]
    assert [colors.same_color(line.get_color(), "#D55E00") for line in ax.lines] == [True, True, False]
    with pytest.raises(scm.SCMError, match="a picture takes"):
        scm.Graph(nodes=map(str, range(301))).plot()


def test_the_commands_take_a_graph(tmp_path):
    (path := tmp_path / "g.txt").write_text("dag { X [e] Y [o] I -> X <- Z -> W -> Y <- X; P -> Y }")
    run = lambda *arguments: CliRunner().invoke(cli.app, [*map(str, arguments)]).stdout
    found = json.loads(run("adjust", path, "--json"))
    assert (found["valid"], found["adjustment_sets"], found["optimal"]) == (False, [["Z"], ["W"]], ["P", "W"])
    assert "{W} is a valid adjustment set" in run("adjust", path, "X,I", "Y", "W")
    assert "{M}" in run("adjust", "mediator", "X", "Y", "--direct")
    assert scm.parse_graph(run("show", path)) == scm.load_graph(path)
    assert scm.parse_graph(run("show", "m_bias", "--format", "tetrad")) == scm.example("m_bias").graph
