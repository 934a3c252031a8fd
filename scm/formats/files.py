"""Model files, by suffix."""

from collections.abc import Callable
from pathlib import Path

from scm import storage
from scm.equations.expressions import Call, walk
from scm.equations.schema import Schema
from scm.equations.system import System
from scm.equations.timeline import Timeline
from scm.errors import SCMError, listing
from scm.formats import bif, gaussian, xmlbif
from scm.language.models import parse_model
from scm.language.printer import Printer


def _from_text(parse: Callable[[str], System | Timeline]) -> Callable[[bytes], System | Timeline]:
    return lambda content: parse(content.decode("utf-8-sig"))


_READERS: dict[str, Callable[[bytes], System | Timeline]] = {
    ".scm": _from_text(parse_model),
    ".txt": _from_text(parse_model),
    ".bif": _from_text(bif.parse),
    ".xml": xmlbif.parse,
    ".xmlbif": xmlbif.parse,
    ".bifxml": xmlbif.parse,
    ".json": gaussian.parse,
}


def read_system(path: Path) -> System | Timeline:
    def refuse(_: bytes) -> System:
        raise SCMError(f"expected a name that ends in {listing(_READERS)}, with or without .gz")

    return storage.read(path, _READERS.get(storage.kind_of(path)[0], refuse))


def stored_text(system: System | Timeline) -> str:
    """Under the oldest format that can hold it."""
    for name, equation in system.equations.items():
        if any(isinstance(node, Call) and not node.kernel.is_distribution for node in walk(equation.expr)):
            raise SCMError(f"the equation of {name} holds Python code that has no form as text. Pickle the model")
    version = 1 if system.schema == Schema() and isinstance(system, System) else 2
    return f"# scm format {version}\n{Printer(system).model()}\n"


def write_text(path: Path, text: str) -> None:
    if storage.kind_of(path)[0] not in (".scm", ".txt"):
        raise SCMError(f"{path}: a model is saved as text, so expected a name that ends in .scm or .scm.gz")
    storage.write(path, text)
