import functools
import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from typer.testing import CliRunner

import scm
from scm import cli, journal
from scm.synthetic import dataset, datasets, load


@pytest.mark.parametrize(
    ("mechanism", "scale"),
    [
        *(("linear", s) for s in ("standardized", "classic", "uumc", "dao")),
        ("mlp", "standardized"),
        ("mlp", "classic"),
        ("discrete", "classic"),
    ],
)
def test_each_of_many_data_sets_is_its_models_own_sample(mechanism, scale):
    cases = datasets(12, 7, 200, 5, mechanism=mechanism, scale=scale, latents=1, edges_per_node=1.5)
    assert len({case.graph for case in cases}) == 12 and cases.data.shape == (12, 200, 7)
    for at in 0, 5, 11:
        case = cases[at]
        xr.testing.assert_allclose(case.data, case.model.sample(200, 5, stream=at + 1), rtol=1e-10, atol=1e-10)
        arrows = cases.arrays.dag[at].to_series()
        assert {*arrows[arrows > 0].index} == {edge[::2] for edge in case.graph.edges}
        if mechanism == "linear":
            effects = (
                np.linalg.inv(np.eye(8) - cases.arrays.weights[at].values)
                * cases.arrays.noise_scale[at].values[:, None]
            )
            variances = [case.model.query(f"Var[{name}]").value for name in case.model.variables]
            assert variances == pytest.approx((effects**2).sum(0))
            assert scale == "classic" or variances == pytest.approx([1] * 8)


def test_many_networks_are_standardized_and_many_dao_models_are_uniform():
    data = datasets(40, 10, 20_000, 0, mechanism="mlp").data
    assert abs(data.mean("draw")).max() < 0.25 and abs(data.std("draw") - 1).mean() < 0.02
    arrays = datasets(2000, 4, 1, 0, edges_per_node=2, scale="dao").arrays
    effects = np.linalg.inv(np.eye(4) - arrays.weights.values) * arrays.noise_scale.values[..., None]
    assert stats.kstest((effects.mT @ effects)[:, 0, 1], stats.beta(2, 2, -1, 2).cdf).pvalue > 1e-3


def test_environments_are_independent_and_record_their_targets():
    case = dataset(scm.parse_graph("A -> B -> C"), 5000, 0, environments=["B", {"A": 3}])
    hard, fixed = case.environments
    assert (hard.targets, fixed.targets, fixed.do) == (["B"], ["A"], "A = 3.0") and (fixed.A == 3).all()
    assert abs(hard.B.mean() - 2) < 0.06 and abs(xr.corr(hard.A, hard.B)) < 0.06 < abs(xr.corr(hard.B, hard.C))
    assert abs(xr.corr(hard.A, case.data.A)) < 0.06 and case.pooled().loc[2].A.eq(3).all()
    shifted = dataset(case.model, 5000, 0, environments=["B"], intervention="shift").environments[0]
    assert abs(shifted.B.mean() - 2) < 0.06 and abs(xr.corr(shifted.A, shifted.B)) > 0.3
    assert len({each.targets[0] for each in dataset(5, 10, 0, environments=5).environments}) == 5


def assert_same_case(loaded, case):
    assert (loaded.model, loaded.seed, loaded.settings) == (case.model, case.seed, case.settings)
    for ours, theirs in zip((loaded.data, *loaded.environments), (case.data, *case.environments), strict=True):
        xr.testing.assert_identical(ours, theirs)
        assert ours.dtypes == theirs.dtypes


def test_what_is_saved_loads_back_whole(tmp_path):
    named = scm.parse('`a/b` ~ Categorical({"=x": 0.5, "是": 0.5}); `"c", d` ~ Poisson(3)')
    for case in dataset(named, 9, 2**64 - 1, environments=2), dataset(6, 50, 1, latents=2, environments=1):
        case.save(tmp_path / "a.nc")
        assert_same_case(load(tmp_path / "a.nc"), case)
    stored = xr.load_dataset(tmp_path / "a.nc").isel(model=0)
    assert scm.parse_graph(stored.equivalence_class.item()) == case.graph.pag()
    assert stored.varsortability == scm.metrics.varsortability(case.data, case.graph) and stored.dag.sum() == 16
    (cases := datasets(3, 5, 50, 1)).save(tmp_path / "b.nc")
    xr.testing.assert_equal(load(tmp_path / "b.nc").arrays[list(cases.arrays)], cases.arrays)
    assert_same_case(load(tmp_path / "b.nc")[2], cases[2])
    stored.assign_attrs(scm_datasets=2).to_netcdf(tmp_path / "c.nc")
    with pytest.raises(scm.SCMError, match="needs a newer scm"):
        load(tmp_path / "c.nc")


def test_the_first_format_still_opens():
    case = load(Path(__file__).parent / "stored" / "datasets_1.nc")
    xr.testing.assert_allclose(case.data, case.model.sample(8, case.seed))
    (changed,) = case.environments
    xr.testing.assert_allclose(changed, case.model.do(changed.do).sample(8, case.seed, stream=1))


def test_a_benchmark_scores_each_method_on_each_case():
    def broken(frame):
        frame.iloc[:] = 0
        raise RuntimeError("no luck")

    methods = {"broken": broken, "pc": "pc", "empty": lambda frame: np.zeros((frame.shape[1],) * 2)}
    results = scm.benchmark(methods, {"nodes": [5, 8], "n": 300, "edges_per_node": 1}, [3, 4])
    assert dict(results.shd.sizes) == {"method": 3, "nodes": 2, "seed": 2}
    case, cell = dataset(8, 300, 4, edges_per_node=1), results.sel(nodes=8, seed=4)
    found = scm.discover.pc(case.data)
    assert cell.shd.values[1:].tolist() == [scm.metrics.score(found, case.graph)["shd"], 8]
    assert cell.tests[1] == found.tests and cell.varsortability == case.sortability["varsortability"]
    assert cell.error.values.tolist() == ["RuntimeError: no luck", "", ""] and np.isnan(cell.shd[0])
    heights = scm.plot_benchmark(results).axes[0].containers[2].lines[0].get_ydata()
    assert list(heights) == [5, 8]
    assert scm.benchmark("pc", {"mine": case}).shd.sel(case="mine") == cell.shd[1]


def test_a_benchmark_resumes(tmp_path):
    calls = []

    def method(frame, alpha):
        calls.append(alpha)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return scm.discover.pc(frame, alpha)

    def run(alpha, path=tmp_path / "scores"):
        return scm.benchmark(functools.partial(method, alpha=alpha), {"nodes": 6}, 4, checkpoint=path)

    with pytest.raises(KeyboardInterrupt):
        run(0.01)
    with (tmp_path / "scores").open("a") as file:
        file.write('\n{"cut sh')
    resumed = run(0.01)
    assert len(calls) == 5 and resumed.identical(run(0.01)) and len(calls) == 5
    xr.testing.assert_identical(resumed.drop_vars("seconds"), run(0.01, None).drop_vars("seconds"))
    run(0.2)
    assert calls.count(0.2) == 4
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(scm.SCMError, match="left alone"):
        run(0.01, tmp_path / "notes")


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*__import__("sys").path])

    def run(line):
        result = CliRunner().invoke(cli.app, [*line.split(), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    case = dataset(6, 500, 3)
    assert run("generate -o a.nc --table a.csv --nodes 6 -n 5e2 --seed 3")["seed"] == 3
    found = run("discover a.nc -o found.dagitty")
    assert found["scores"]["shd"] == scm.metrics.score(wanted := scm.discover.pc(case.data), case.graph)["shd"]
    assert scm.load_graph("found.dagitty") == wanted and run("discover a.csv")["edges"] == found["edges"]
    assert ["X2", "-->", "X1"] in run("discover a.csv --require X2->X1 --tier X2,X3 --drop X6")["edges"]
    assert run("discover a.nc --method causal_relations")["tests"] == 15 * 16
    with pytest.raises(scm.SCMError, match="var_sort does not take alpha"):
        run("discover a.nc --method var_sort --alpha 0.1")
    Path("my_method.py").write_text("def fails(frame):\n    raise ValueError('=bad')")
    rows = run("benchmark pc my_method:fails --nodes 6 -n 500 --seeds 4 -o r.csv --plot r.png")
    assert rows[3]["shd"] == found["scores"]["shd"] and rows[4]["shd"] is None and "bad" in Path("r.csv").read_text()
    run("generate -o b.nc --count 3 --nodes 5")
    assert len(run("benchmark pc fci --cases b.nc -o r.nc")) == 6 == xr.load_dataset("r.nc").shd.size


def test_the_first_checkpoint_format_still_opens():
    assert journal.Journal(Path(__file__).parent / "stored" / "checkpoint_1.jsonl").entries["key"]["shd"] == 2
