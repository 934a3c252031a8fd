"""Files in and out: by suffix, within the size limit, and never half written."""

import contextlib
import gzip
import os
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from scm import limits
from scm.equations.system import System
from scm.errors import SCMError, listing
from scm.formats import bif, gaussian, xmlbif
from scm.language.models import parse_system


def _from_text(parse: Callable[[str], System]) -> Callable[[bytes], System]:
    return lambda content: parse(content.decode("utf-8-sig"))


_READERS: dict[str, Callable[[bytes], System]] = {
    ".scm": _from_text(parse_system),
    ".txt": _from_text(parse_system),
    ".bif": _from_text(bif.parse),
    ".xml": xmlbif.parse,
    ".xmlbif": xmlbif.parse,
    ".bifxml": xmlbif.parse,
    ".json": gaussian.parse,
}


def kind_of(path: Path) -> tuple[str, bool]:
    """The suffix that names the format, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


def read_system(path: Path) -> System:
    suffix, is_zipped = kind_of(path)
    try:
        with (gzip.open if is_zipped else open)(path, "rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
        if suffix not in _READERS:
            raise SCMError(f"expected a name that ends in {listing(_READERS)}, with or without .gz")
        if len(content) > limits.FILE_BYTES:
            raise SCMError(
                f"a file may hold {limits.FILE_BYTES // 2**20} MiB, unzipped. Build a larger model in Python"
            )
        return _READERS[suffix](content)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SCMError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error, SCMError) as error:
        raise SCMError(f"{path}: {getattr(error, 'strerror', None) or error}") from None


def write_text(path: Path, text: str) -> None:
    suffix, is_zipped = kind_of(path)
    if suffix not in (".scm", ".txt"):
        raise SCMError(f"{path}: a model is saved as text, so expected a name that ends in .scm or .scm.gz")
    if len(content := text.encode()) > limits.FILE_BYTES:
        raise SCMError(f"{path}: the text would pass {limits.FILE_BYTES // 2**20} MiB and not load. Pickle the model")
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(content) if is_zipped else content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the writing has succeeded."""
    target = path.resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        os.replace(temporary, target)
    except OSError as error:
        raise SCMError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()
