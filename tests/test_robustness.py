import gc
import os
import subprocess
import sys

import psutil
import pytest
from fuzzing import PARSERS, mutants
from helpers import slow

import scm


@pytest.mark.parametrize("name", PARSERS)
def test_any_text_gives_a_result_or_a_message(name):
    parse, texts = PARSERS[name]
    for text in texts:
        parse(text)
    refused = 0
    for text in mutants(name, 400):
        try:
            parse(text)
        except scm.SCMError:
            refused += 1
    assert 100 < refused < 400


PAST_LIMITS = r"""
import gzip, pathlib, resource, signal, sys, numpy as np, psutil, scm
folder, coins = pathlib.Path(sys.argv[1]), scm.example("coins")
coins.sample(1)
(folder / "a.scm.gz").write_bytes(gzip.compress(b" " * 2**24, 1) * 64)
(folder / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n") + gzip.compress(b"1,2\n" * 2**22, 1) * 130)
(folder / "a.csv").write_bytes(b"a" * 2**22)
(folder / "a.json").write_bytes(b"[" * 10**5)
(folder / "a.xml").write_bytes(b"<a>" * 10**5)
room = psutil.Process().memory_info().vms + 2**31
resource.setrlimit(resource.RLIMIT_AS, (room, room))
vector = "V ~ Normal(zeros(1000), 1); Y = "
attempts = [
    *(lambda name=name: scm.load(folder / name) for name in ("a.scm.gz", "a.json", "a.xml")),
    *(lambda name=name: scm.discover.pc(folder / name) for name in ("a.csv.gz", "a.csv")),
    *(lambda text=text: scm.parse(text) for text in [
        "X = " + "abs(" * 10**4 + "1" + ")" * 10**4,
        "X = " + "[" * 10**4 + "1" + "]" * 10**4,
        "X = eye(1)" + " @ eye(1)" * 5000 + " @ [Normal(0, 1)]",
        "X = zeros(1000000000)",
        "X[999999999] = 1",
        "X[t] = 1; select S = X[999999999] > 0",
        "X[0] = 0; X[t] = X[t-999999999]",
        "X = {0: 1, 999999999: 2}[Poisson(1)]",
        vector + "sum(sum(sum(V) * V) * V)",
        vector + "ones(1000, 1) * V * V",
    ]),
    lambda: scm.parse_graph("dag {" + "{" * 10**5),
    lambda: coins.query("P(" + "X{X=" * 5000 + "1" + "}" * 5000 + "=1)"),
    lambda: coins.sample(10**10),
    lambda: coins.sample(10**15, chunks=10),
    lambda: coins.do(X=scm.sweep(range(10**9))),
    lambda: scm.example("time_varying").query("E[Y[999999999]]"),
    lambda: scm.example("time_varying").sample(10, steps=10**9),
    lambda: scm.replicate(coins, len, repeats=10**12),
    lambda: scm.replicate(coins, len, n=10**11),
    lambda: scm.synthetic.random_dag(10**5, 10**3),
    lambda: scm.synthetic.datasets(10**6),
    lambda: scm.discover.pc(np.random.default_rng(0).random((12, 30_000))),
    lambda: scm.discover.causal_relations(scm.synthetic.random_dag(40)),
]
for at, attempt in enumerate(attempts):
    print(at, flush=True)
    signal.alarm(40)
    try:
        attempt()
    except scm.SCMError:
        continue
    sys.exit(f"attempt {at} was not refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_what_passes_a_limit_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    result = subprocess.run([sys.executable, "-c", PAST_LIMITS, tmp_path], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-10:] + result.stderr[-1500:]


@pytest.mark.parametrize("count", [100, slow(10_000)])
def test_a_process_that_builds_many_models_does_not_grow(count):
    def use(seeds):
        for seed in seeds:
            model = scm.parse(f"X ~ Normal({seed}, 1); Y = {seed + 0.5} * X + Normal(0, 1)").do(X=seed)
            model.sample(10, seed), model.query("E[Y]"), model.graph
        gc.collect()
        return len(gc.get_objects()), psutil.Process().memory_info().rss

    before, after = use(range(50)), use(range(50, 50 + count))
    assert after[0] - before[0] < 100 and after[1] - before[1] < 30e6


def test_a_repeated_command_compiles_nothing(tmp_path):
    code = """
import atexit, sys, scm.cli
scm.cli.keep_programs()
from jax import monitoring
misses = []
monitoring.register_event_listener(lambda event, **_: event.endswith("cache_misses") and misses.append(event))
atexit.register(lambda: print(len(misses)))
scm.cli.main()
"""
    env = {k: v for k, v in os.environ.items() if "JAX" not in k} | {
        "XDG_CACHE_HOME": str(tmp_path),
        "HOME": str(tmp_path),
    }
    command = [sys.executable, "-c", code, "sample", "m_bias", "-n", "2", "--seed", "0"]
    first, second = (subprocess.run(command, env=env, capture_output=True, check=True) for _ in range(2))
    assert first.stdout.split()[:-1] == second.stdout.split()[:-1] and first.stderr == second.stderr
    assert int(first.stdout.split()[-1]) > 0 == int(second.stdout.split()[-1])
