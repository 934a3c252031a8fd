import gzip

import numpy as np
import pandas as pd
import pytest

import scm
from scm.columns import as_frame, read_columns
from scm.formats.tables import write_table

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"height, cm": random.normal(size=40), "=w": random.normal(size=40) * 1e4, "组": random.choice(["None", "b c"], 40)}
)
CSV, SEMICOLONS = FRAME.to_csv(index=False), FRAME.to_csv(index=False, sep=";", decimal=",")


def assert_is_the_frame(source):
    found, wanted = read_columns(as_frame(source)), read_columns(FRAME)
    assert found.names == wanted.names and found.levels.tolist() == [0, 0, 2]
    np.testing.assert_allclose(found.values, wanted.values, rtol=1e-12)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        FRAME.to_csv(index=False, sep="\t"),
        FRAME.to_csv(index=False, sep=" "),
        "Survey, 2026\n\n" + CSV,
        "Survey;;\n;;\n" + SEMICOLONS + ";;\n;;\n",
        CSV.replace("\n", "\n\n"),
        CSV.replace("\n", ",,\n"),
        CSV.replace(",None", ", None ", 3),
    ],
)
def test_text_as_people_save_it(tmp_path, text):
    (tmp_path / "a.CSV").write_bytes(text.encode())
    assert_is_the_frame(tmp_path / "a.CSV")


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "nc"])
def test_what_was_written_is_read(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    FRAME.to_xarray().to_netcdf(path) if suffix == "nc" else write_table(FRAME, path)
    assert_is_the_frame(path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", CSV.encode("utf-16"), "UTF-8"),
        ("a.csv", b"", "expected a row of names"),
        ("a.csv", b"1.5,2\n3,4\n", "Add a row of names"),
        ("a.csv", b"A;B\n1,234;2\n5,678;3\n", "decimal comma or a thousands mark"),
        ("a.csv", b"A,B\n1,2\n3,4\n5,6,7\n", "line 4"),
        ("a.csv", b"A,A\n1,2\n", "two columns named 'A'"),
        ("a.csv", FRAME.to_csv().encode(), "Unnamed: 0 looks like an ID"),
        ("a.csv.gz", gzip.compress(CSV.encode())[:-20], "a.csv.gz"),
        ("a.parquet", b"nothing", "a.parquet"),
        ("a.nc", b"nothing", "a.nc"),
        ("a.xlsx", b"", "expected a name that ends in"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(scm.SCMError, match=message):
        scm.discover.pc(tmp_path / name)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda f: 3.0, "constant columns E "),
        (lambda f: f.A, "columns A, E are collinear"),
        (lambda f: f.A - 2 * f.C + 1, "columns A, C, E are collinear"),
        (lambda f: f.A.where(f.index > 2), "missing or infinite cells: E.* 3 of 100 rows"),
        (lambda f: f.A.where(f.index > 2, np.inf), "cells: E"),
        (lambda f: random.permutation(100) + 1000, "E looks like an ID"),
        (lambda f: [f"unit {at}" for at in range(100)], "E looks like an ID"),
        (lambda f: f.A.astype(str).where(f.index > 0, "<0.1"), "E holds numbers, but also '<0.1'"),
        (lambda f: pd.date_range("2020", periods=100), "E holds datetime"),
    ],
)
def test_columns_that_are_refused(column, message):
    frame = pd.DataFrame(random.normal(size=(100, 4)), columns=[*"ABCD"])
    with pytest.raises(scm.SCMError, match=message):
        scm.discover.pc(frame.assign(E=column))


def test_too_few_rows_and_repeated_categories():
    with pytest.raises(scm.SCMError, match="at least 10 rows, but the columns X1, X2, X3 have 5"):
        scm.discover.pc(random.normal(size=(5, 3)))
    with pytest.raises(scm.SCMError, match="at least 22 rows"):
        scm.discover.precision_graph(random.normal(size=(15, 20)))
    with pytest.raises(scm.SCMError, match="columns copy, 组 repeat one another"):
        scm.discover.pc(FRAME.assign(copy=FRAME["组"] == "None"))


def test_which_columns_are_categories():
    frame = pd.DataFrame({"code": np.arange(60) % 3 + 1.0, "count": np.arange(60) % 20, "real": np.arange(60) % 3 / 7})
    assert read_columns(frame).levels.tolist() == [3, 0, 0]
    assert read_columns(frame, ["count"]).levels.tolist() == [0, 20, 0]
