"""Every example in the docs and the docstrings runs."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from typer.testing import CliRunner

import scm
from scm import cli

matplotlib.use("agg")

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(language):
    return [
        block
        for page in PAGES
        for block in re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: str(page.relative_to(ROOT))
)
def test_python_examples(page, request, tmp_path, monkeypatch):
    if "SCM_REFERENCE_DATA" in (text := page.read_text("utf-8")):
        monkeypatch.setenv("SCM_REFERENCE_DATA", str(request.getfixturevalue("reference_data").resolve()))
    if "import pc" in text:
        pytest.importorskip("causallearn")
    monkeypatch.chdir(tmp_path)
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed


@pytest.mark.parametrize(
    "module", ["discover.patterns", "graph.diagram", "graph.reading", "loading", "model", "tracing.functions"]
)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(f"scm.{module}"))
    assert result.attempted and not result.failed


@pytest.mark.parametrize("text", blocks("scm"), ids=lambda text: text[:15])
def test_model_examples(text):
    assert scm.parse(text).sample(100, seed=0).sizes["draw"] in (range(30, 70) if "select" in text else [100])


def test_query_examples():
    model = scm.parse(
        "B ~ Bernoulli(0.5); R = B; W ~ Bernoulli(0.5); Z ~ Normal(0, 1); X = W; Y ~ Bernoulli(logits=X + Z)"
    )
    queries = re.findall(r"^\| `((?:P\(|E\[|log\().*?)`", (ROOT / "docs" / "language.md").read_text("utf-8"), re.M)
    assert len(queries) == 8
    for text in queries:
        assert (model.query(text.replace("\\|", "|"), 10_000, seed=0).stderr < np.float64(0.1)).all()


@pytest.mark.parametrize(
    "line", [line for block in blocks("sh") for line in re.findall(r"^(?:python3 run.py )?scm (.*)", block, re.M)]
)
def test_command_examples(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in line.split(" && scm "):
        words = [str(ROOT / w) if w.startswith("models/") else w for w in shlex.split(command, comments=True)]
        assert CliRunner().invoke(cli.app, words, catch_exceptions=False).exit_code == 0


def test_the_reference_names_every_public_thing():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    members = [name for kind in (scm.Model, scm.Graph) for name in dir(kind) if name[0] != "_"]
    modules = scm, scm.discover, scm.synthetic, scm.metrics
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`(.*?)`", page))))
    assert not {*members, *(name for module in modules for name in module.__all__)} - named


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w/.]+\.(?:md|png))", page.read_text("utf-8")):
            assert (page.parent / target).is_file(), (page.name, target)
