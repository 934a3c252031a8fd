"""Readers on files as people save them, and writers that fail safely."""

import gzip
import json
import os
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import scm
from scm import limits
from scm.formats import bif, gaussian, tables, xmlbif

TEXT = """rain ~ Categorical({"yes": 0.2, "no": 0.8})
states lawn = ["wet", "<5", "dry"]
lawn ~ Categorical({"yes": [0.7, 0.2, 0.1], "no": [0.1, 0.3, 0.6]}[rain])
"""
BIF = """network garden { }
variable rain { type discrete [ 2 ] { yes, no }; }
variable lawn {
  type discrete [ 3 ] { wet, <5, dry };
}
probability ( rain ) { table 0.2, 0.8; }
probability ( lawn | rain ) {
  (no) 0.1, 0.3, 0.6;
  (yes) 0.7, 0.2, 0.1;
}
"""
ROWS = "(no) 0.1, 0.3, 0.6;\n  (yes) 0.7, 0.2, 0.1;"
XML = """<?xml version="1.0"?>
<BIF VERSION="0.3"><NETWORK><NAME>garden</NAME>
<VARIABLE TYPE="nature"><NAME>rain</NAME><OUTCOME>yes</OUTCOME><OUTCOME>no</OUTCOME></VARIABLE>
<VARIABLE><NAME> lawn </NAME><OUTCOME>wet</OUTCOME><OUTCOME>&lt;5</OUTCOME><OUTCOME>dry</OUTCOME></VARIABLE>
<DEFINITION><FOR>rain</FOR><TABLE>0.2 0.8</TABLE></DEFINITION>
<DEFINITION><FOR>lawn</FOR><GIVEN>rain</GIVEN><TABLE>0.7 0.2 0.1 <!-- no --> 0.1 0.3 0.6</TABLE></DEFINITION>
</NETWORK></BIF>
"""
JSON = json.dumps(
    {
        "nodes": ["B", "A"],
        "arcs": [["A", "B"]],
        "cpds": {
            "A": {"coefficients": {"(Intercept)": [1]}, "variance": [4], "parents": []},
            "B": {"coefficients": {"(Intercept)": [0.5], "A": [-2]}, "variance": [0.25], "parents": ["A"]},
        },
    },
    indent=1,
)
CASES = {
    "scm": (TEXT, TEXT),
    "bif": (BIF, TEXT),
    "xml": (XML, TEXT),
    "json": (JSON, "A ~ Normal(1, 2); B ~ Normal(0.5 - 2 * A, 0.5)"),
}
SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \t\n\n"),
    "no last newline": str.rstrip,
}


def loaded(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return scm.load(folder / name)


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("kind", CASES)
def test_files_as_people_save_them(tmp_path, kind, saving):
    content, expected = SAVINGS[saving](CASES[kind][0]), scm.parse(CASES[kind][1])
    assert loaded(tmp_path, f"model.{kind}", content) == expected
    assert loaded(tmp_path, f"MY MODEL.V2.{kind.upper()}.GZ", gzip.compress(content.encode())) == expected


@pytest.mark.parametrize(
    "text",
    [
        BIF.replace(ROWS, "table 0.7 0.1 0.2 0.3 0.1 0.6;"),
        BIF.replace("(no)", "default"),
        BIF.replace("rain", '"rain"').replace(",", " ").replace("|", " "),
        BIF.replace("variable", "VARIABLE").replace("table", "Table").replace("discrete", "Discrete"),
        "/* a } title\n*/ // by me {\n" + BIF.replace("type", 'property "at = (1; 2}";\n type'),
    ],
)
def test_bif_dialects(tmp_path, text):
    assert loaded(tmp_path, "model.bif", text) == scm.parse(TEXT)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("m.bif", BIF.replace("0.6", "0.7"), "line 7: the probabilities of lawn for rain=no .* sum to 1.1"),
        ("m.bif", BIF.replace("0.6", "nan"), "sum to nan"),
        ("m.bif", BIF.replace("(no)", "(noo)"), "line 8: rain has no label 'noo'. Did you mean 'no'"),
        ("m.bif", BIF.replace("(no)", "(yes)"), "line 9: .*two rows for rain=yes"),
        ("m.bif", BIF.replace("0.2, 0.8", "0,2 0,8"), "needs 2 numbers here, but has 4"),
        ("m.bif", BIF.replace("[ 3 ]", "[ 4 ]"), "line 4: lawn declares 4 states, but lists 3"),
        ("m.bif", BIF.replace("| rain", "| rian"), "Did you mean 'rain'"),
        ("m.bif", BIF[:-3], "ends inside this block"),
        ("m.bif", BIF.partition("probability ( lawn")[0], "no probability table for lawn"),
        ("m.bif", BIF.replace("( rain ) { table 0.2, 0.8;", "( rain | lawn ) { default 0.2, 0.8;"), "cycle"),
        ("m.xml", XML[:-9], "not well-formed XML"),
        ("m.xml", XML.replace("nature", "decision"), "rain is a decision node"),
        ("m.json", JSON.replace("0.25", "-1"), "variance of B must be at least 0"),
        ("m.json", JSON.replace('"arcs": [', '"arcs": [["B", "A"],'), "must agree"),
        ("m.json", "[" * 100_000, "not well-formed JSON"),
        ("m.json", "{}", "as pgmpy saves it"),
        ("m.scm", "X = 1\nY = Z", r"m.scm: line 2, column 5"),
        ("m.scm", "X = 1\n# café".encode("cp1252"), "line 2 is not UTF-8"),
        ("m.scm", "X = 1".encode("utf-16"), "not UTF-8"),
        ("m.scm.gz", "X = 1", "Not a gzipped file"),
        ("m.scm.gz", gzip.compress(b"X = 1")[:-9], "ended before"),
        ("m.docx", "X = 1", r"ends in \.scm"),
    ],
    ids=lambda value: "" if len(value) > 40 or isinstance(value, bytes) else value,
)
def test_bad_files(tmp_path, name, content, message):
    with pytest.raises(scm.SCMError, match=message):
        loaded(tmp_path, name, content)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(scm.SCMError, match="No such file"):
        scm.load(tmp_path / "absent.scm")
    with pytest.raises(scm.SCMError, match="Did you mean 'burglary'"):
        scm.example("burglar")
    with pytest.raises(scm.SCMError, match="may hold 64 MiB"):
        loaded(tmp_path, "large.scm.gz", gzip.compress(b" " * 2**20) * (limits.FILE_BYTES // 2**20 + 1))
    parents = [f"p{i}" for i in range(28)]
    wide = "".join(f"variable {name} {{ type discrete [2] {{a, b}}; }}" for name in ["c", *parents])
    with pytest.raises(scm.SCMError, match="a table may have"):
        loaded(tmp_path, "wide.bif", f"{wide} probability (c | {', '.join(parents)}) {{ default 0.5 0.5; }}")


@given(
    st.lists(
        st.tuples(st.integers(0, 600), st.integers(0, 12), st.text('{}()[];,|"/*<> 1-e\n', max_size=3)),
        min_size=20,
        max_size=20,
    )
)
def test_a_damaged_file_gives_a_model_or_an_scm_error(edits):
    for start, length, insertion in edits:
        for parse, content in (bif.parse, BIF), (xmlbif.parse, XML), (gaussian.parse, JSON):
            at = start % len(content)
            damaged = content[:at] + insertion + content[at + length :]
            try:
                assert parse(damaged if parse is bif.parse else damaged.encode()).equations
            except scm.SCMError as error:
                assert str(error)


def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(frame, sink, delimiter):
        sink.write(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "out.csv").write_text("old")
    monkeypatch.setattr(tables, "write_csv", disk_full)
    with pytest.raises(scm.SCMError, match="No space left"):
        tables.write_table(pd.DataFrame({"a": [1]}), tmp_path / "out.csv")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    (tmp_path / "real.scm").touch(0o600)
    (tmp_path / "link.scm").symlink_to("real.scm")
    scm.parse(TEXT).save(tmp_path / "link.scm")
    assert (
        scm.load(tmp_path / "real.scm") == scm.parse(TEXT) and (tmp_path / "real.scm").stat().st_mode & 0o777 == 0o600
    )


def test_users_text_stays_text(tmp_path):
    labels = ["=1+1", "@sum(A1)", "-cmd", "-", "+1", 'a,"b"', "血压"]
    frame = scm.to_pandas(
        scm.parse(f"states `=x` = {json.dumps(labels)}; `=x` ~ DiscreteUniform(0, 6)").sample(200, seed=0)
    )
    for name in "out.csv", "out.parquet":
        tables.write_table(frame, tmp_path / name)
    assert set(pd.read_csv(tmp_path / "out.csv")["'=x"]) == {"'=1+1", "'@sum(A1)", "'-cmd", *labels[3:]}
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), frame)


def test_a_sample_is_an_ordinary_dataset():
    for model in scm.parse(TEXT), scm.parse(TEXT).do(rain=scm.sweep(["no", "yes"])):
        data = model.sample(20, seed=0)
        xr.testing._assert_internal_invariants(data, check_default_indexes=True)
        xr.testing.assert_identical(data, xr.Dataset(dict(data.items()), attrs=data.attrs))
        assert type(data.lawn.data) is np.ndarray and data.lawn.data.flags.writeable
        assert data.lawn.attrs == {"states": ["wet", "<5", "dry"]}


def test_to_pandas_and_to_arviz():
    data = scm.parse(TEXT + "Z ~ Normal(3, 2)").sample(4000, seed=0)
    frame = scm.to_pandas(data)
    assert frame.lawn.tolist() == [["wet", "<5", "dry"][code] for code in data.lawn.values]
    assert scm.to_pandas(data.where(data.Z > 3)).lawn.isna().tolist() == (data.Z <= 3).values.tolist()
    summary = arviz.summary(scm.to_arviz(data), kind="stats")
    assert float(summary.loc["Z", "mean"]) == pytest.approx(float(data.Z.mean()), abs=0.06)


def test_a_file_of_format_1_opens_and_draws_what_it_drew():
    stored = Path(__file__).with_name("stored")
    model, recorded = scm.load(stored / "format_1.scm"), json.loads((stored / "format_1.json").read_bytes())
    drawn = scm.to_pandas(model.sample(6, seed=1, variables=model.variables)).to_dict("list")
    assert drawn == {name: v if name in model.states else pytest.approx(v, rel=1e-12) for name, v in recorded.items()}


def test_the_second_format_gives_the_draws_that_it_gave():
    stored = Path(__file__).parent / "stored"
    data = scm.load(stored / "format_2.scm").sample(6, seed=0, steps=4)
    for name, values in json.loads((stored / "format_2.json").read_text()).items():
        np.testing.assert_allclose(data[name].fillna(0), values, rtol=1e-12)
