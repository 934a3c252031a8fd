"""Mutations of valid texts, for each parser."""

import random
import re

import scm
from scm.formats import bif, gaussian, xmlbif
from scm.graph import reading, tables

MODEL = """
param w = [1, -2]; param r = 0.5
latent U ~ Normal(0, 1)
V ~ MultivariateNormal([U, 0], [[1, r], [r, 1]])
size ~ Categorical({"small": 0.5, "large": 0.5})
states risk = ["low", "high"]
risk = "high" if V @ w > 2 else "low"
X ~ Bernoulli({("small", 0): 0.8, ("small", 1): 0.9, ("large", 0): 0.6, ("large", 1): 0.7}[size, U > 0])
`a b` = sum(V[:1]) + [1, 2][X] ^ 2 - zeros(2)[1] * Gamma(2, rate=1, noise="g")
select S ~ Bernoulli(logits=X)
missing V = V > 1
"""
SERIES = """
A[t] ~ Bernoulli(logits=L); L[0] = 0; L[1] = L[0]
L[t] = 0.5 * L[t-1] - (A[t-2] if t > 1 else 0) + Normal(0, 1)
V[0] = ones(2); V[t] = eye(2) @ V[t-1] + Normal(0, 1); Y = L[2] + V[1][0]; missing L[t] = L > 1
"""
FINITE = scm.parse(
    'X ~ Bernoulli(0.5); C ~ Categorical({"a": 0.5, "b": 0.5}); V ~ Bernoulli(ones(2) / 2); Y = X + V[0]'
)
OVER_TIME = scm.parse("A[t] ~ Bernoulli(0.5); L[0] = 0; L[t] = L[t-1] + A[t-1]")
BIF = """network n { } variable A { type discrete [ 2 ] { yes, no }; property p = 1; } variable B { type discrete [ 2 ] { a, b }; }
probability ( A ) { table 0.2, 0.8; } probability ( B | A ) { (yes) 0.5, 0.5; default 0.1, 0.9; } // end"""
XML = """<BIF VERSION="0.3"><NETWORK><VARIABLE TYPE="nature"><NAME>A</NAME><OUTCOME>y</OUTCOME><OUTCOME>n</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.5 0.5</TABLE></DEFINITION></NETWORK></BIF>"""
JSON = """{"nodes": ["A", "B"], "arcs": [["A", "B"]], "cpds": {"A": {"coefficients": {"(Intercept)": [1]}, "variance": [1],
"parents": []}, "B": {"coefficients": {"(Intercept)": [0], "A": [2]}, "variance": [1], "parents": ["A"]}}}"""


def printed(text):
    model = scm.parse(text)
    scm.parse(str(model))


def asked(model):
    return lambda text: model.query(text, method="exact")


PARSERS = {
    "model": (printed, [MODEL]),
    "series": (printed, [SERIES]),
    "query": (
        asked(FINITE),
        [
            'P(Y{X=0, V[1]=1} = 1, C="a" | X=1, V=[0, 1]) / log(E[sum(V)^2 + 1 | do(X=1 - X), Y > 0])',
            "P(Y | do(V=1)) - Var[V{X=1}[0]]",
        ],
    ),
    "query in time": (asked(OVER_TIME), ["E[L[3]{A[1]=1} - L[2] | do(A[0]=L[0] > 0), A[2]=1]", "P(L[2] | do(A=1))"]),
    "intervention": (lambda text: str(OVER_TIME.do(text)), ["A[t] = A[t-1] if t > 0 else L; L[3] ~ Normal(L[2], 1)"]),
    "bif": (bif.parse, [BIF]),
    "xmlbif": (lambda text: xmlbif.parse(text.encode()), [XML]),
    "gaussian": (lambda text: gaussian.parse(text.replace("\0", "").encode()), [JSON]),
    "graph": (
        scm.parse_graph,
        [
            'dag { A [exposure,pos="1,2"] "b c" [latent]; A -> {B "b c"} <-> D <- E }',
            "Graph Nodes:\nA;B;(L)\n\nGraph Edges:\n1. A o-> B\n2. L --> A\n",
            'digraph { a -> b [dir=both]; c [pos="1,2"] }',
        ],
    ),
    "graph table": (
        lambda text: reading._built(tables.parse(text)),
        ["from,to,mark\nA,B,-->\nB,C,<->\nD,,latent\n", ",A,B\nA,0,1\nB,0,0\n"],
    ),
}
ODD = ["", "0", "-1", "2", "0.5", "1e999", "99999999999", "t", "[", "]", "[]", "()", "{}", ":", "@", "=", "|", ",", '"', "`", "\\", "\n", "\0", "é", "inf", "null", "'x'", "[t]", "[0]", "[t-1]", "[:]"]  # fmt: skip


def mutants(name, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        tokens = re.findall(r"[\w.]+|\s+|.", rng.choice(PARSERS[name][1]))
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            at, kind = rng.randrange(len(tokens)), rng.random()
            alike = [token for token in tokens if token[:1].isalnum() == tokens[at][:1].isalnum()]
            new = (
                [rng.choice(alike)]
                if kind < 0.4
                else [rng.choice(ODD)]
                if kind < 0.85
                else tokens[at : at + rng.randrange(9)]
            )
            tokens[at : at + rng.choice([0, 1, 1, 1, 4])] = new or [""]
        yield "".join(tokens)
