"""Models from text, files and the shipped examples."""

import os
from pathlib import Path

from scm.errors import SCMError, unknown
from scm.formats.files import read_system
from scm.language.models import parse_model
from scm.model import Model, model_of


def parse(text: str) -> Model:
    """A model from equations as text.

    >>> parse("X ~ Normal(0, 1); Y = 2 * X + Normal(0, 0.5)").graph.edges
    (('X', '-->', 'Y'),)
    """
    if not isinstance(text, str):
        raise SCMError(f"parse takes text, but got a {type(text).__name__}. For a file, use scm.load")
    return model_of(parse_model(text))


def load(path: str | os.PathLike[str]) -> Model:
    """A model from a .scm file, BIF, XMLBIF or pgmpy's Gaussian JSON. Each may be gzipped."""
    return model_of(read_system(Path(path).expanduser()))


def example(name: str) -> Model:
    """One of the models that ship with the package, such as "burglary" or "kidney_stones"."""
    files = example_files()
    if name not in files:
        raise SCMError(unknown("example", name, files))
    return load(files[name])


def example_files() -> dict[str, Path]:
    package = Path(__file__).parent
    # A wheel has the models inside the package, and a checkout has them beside it.
    folder = package / "models" if (package / "models").is_dir() else package.parent / "models"
    return {path.stem: path for path in sorted(folder.glob("*.scm"))}
