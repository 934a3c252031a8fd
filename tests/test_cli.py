import io
import json
import subprocess
import sys

import pandas as pd
import pytest

import scm
from scm import cli
from scm.loading import example_files


@pytest.fixture
def command(monkeypatch, capsysbinary):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["scm", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            cli.main()
        output = capsysbinary.readouterr().out.decode()
        return stopped.value.code or output

    return run


def test_the_main_job_in_a_process_of_its_own(tmp_path):
    arguments = [sys.executable, "-m", "scm", "compare", example_files()["kidney_stones"], "treatment"]
    done = subprocess.run([*arguments, "recovered"], capture_output=True, encoding="utf-8", cwd=tmp_path, check=True)
    assert "Simpson's paradox" in done.stdout and "Adjust for {size}." in done.stdout
    failed = subprocess.run([*arguments, "recoverd"], capture_output=True, encoding="utf-8", check=False)
    assert (failed.returncode, failed.stdout) == (1, "")
    assert failed.stderr.endswith("error: unknown variable 'recoverd'. Did you mean 'recovered'?\n")
    assert "Traceback" not in failed.stderr


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "OUT.PARQUET", None])
def test_sample_writes_what_python_draws(command, tmp_path, name):
    output = command(
        "sample",
        "m_bias",
        "-n",
        "1e3",
        "--seed",
        4,
        "--do",
        "X=1",
        "--param",
        "effect=3",
        *(["-o", tmp_path / name] if name else []),
    )
    if name == "OUT.PARQUET":
        frame = pd.read_parquet(tmp_path / name)
    else:
        source = tmp_path / name if name else io.StringIO(output)
        frame = pd.read_csv(source, sep="\t" if "tsv" in str(name) else ",", converters=dict.fromkeys("YZ", float))
    expected = scm.to_pandas(scm.example("m_bias").with_params(effect=3).do(X=1).sample(1000, seed=4))
    pd.testing.assert_frame_equal(frame, expected, check_dtype=False, check_exact=True)


def test_sample_as_json_with_labels(command):
    result = json.loads(
        command("sample", "kidney_stones", "-n", 2, "--do", "treatment=open", "-v", "treatment", "--json")
    )
    assert result["data"] == {"treatment": ["open", "open"]} and isinstance(result["seed"], int)


def test_query(command):
    result = json.loads(command("query", "coins", "P(X=1 | W=1)", "--seed", 0, "--json"))
    assert result["exact"] and result["value"] == pytest.approx(4 / 7)
    spread = json.loads(command("query", "coins", "P(X)", "--do", "X ~ Bernoulli(0.25)", "--seed", 0, "--json"))
    assert spread["coords"] == {"X": [0, 1]} and spread["value"] == pytest.approx([0.75, 0.25], abs=0.002)
    assert command("query", "coins", "E[X | do(X=1)]") == "E[X | do(X=1)] = 1 (exact)\n"


def test_compare_as_json(command):
    result = json.loads(command("compare", "mediator", "X", "Y", "--value", 1, "--value", 2, "--seed", 0, "--json"))
    assert result["seen"][1] is None and result["done"] == pytest.approx([4, 8], abs=0.01)
    assert (result["confounded"], result["adjustment_sets"]) == (False, [[]])


def test_show_prints_text_that_loads(command):
    assert scm.parse(command("show", "kidney_stones", "--do", "size=large")) == scm.example("kidney_stones").do(
        size="large"
    )
    assert json.loads(command("show", "m_bias", "--json"))["latent"] == ["U", "V"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["show", "absent.scm"], "No such file"),
        (["show", "kidney_stones", "--do", "treatment=opne"], "Did you mean 'open'"),
        (["show", "kidney_stones", "--do", "treatmnt=open"], "Did you mean 'treatment'"),
        (["show", "m_bias", "--param", "effect=big"], "needs a number"),
        (["sample", "coins", "-n", "1e14", "--json"], "GB of memory"),
        (["sample", "coins", "-n", "1.5"], "whole number"),
        (["sample", "coins", "-o", "out.xlsx"], "ends in .zarr, .nc, .csv"),
        (["sample", "coins", "-o", "absent/out.csv"], "cannot write"),
    ],
)
def test_bad_input_gets_one_plain_message(command, arguments, message):
    result = command(*arguments)
    assert result.startswith("error: ") and message in result
