"""Files in and out: within the size limit, and never half written."""

import contextlib
import gzip
import os
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from scm import limits
from scm.errors import SCMError

Content = TypeVar("Content")

# What a spreadsheet would run. Labels such as "-", "+1" and "-5_0" are left as they are.
_FORMULA = re.compile(r"\s*([=@].|[+-][^\W\d]|[+-].*[(|!])", re.DOTALL)


def kind_of(path: Path) -> tuple[str, bool]:
    """The suffix that names the format, and whether the file is gzipped."""
    name = path.name.lower()
    return Path(name.removesuffix(".gz")).suffix, name.endswith(".gz")


@contextlib.contextmanager
def naming(path: Path, *others: type[Exception]) -> Iterator[None]:
    """An error in reading becomes an SCMError with the file's name."""
    expected: Any = (OSError, EOFError, zlib.error, SCMError, *others)
    try:
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SCMError(f"{path}: line {line} is not UTF-8 text. Save the file as UTF-8") from None
    except expected as error:
        message = str(getattr(error, "strerror", None) or error).strip()
        raise SCMError(f"{path}: {message if isinstance(error, SCMError) else message.splitlines()[0]}") from None


def read(path: Path, parse: Callable[[bytes], Content]) -> Content:
    with naming(path):
        with (gzip.open if kind_of(path)[1] else open)(path, "rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
        if len(content) > limits.FILE_BYTES:
            raise SCMError(
                f"a file may hold {limits.FILE_BYTES // 2**20} MiB, unzipped. Build a larger model in Python"
            )
        return parse(content)


def write(path: Path, text: str) -> None:
    if len(content := text.encode()) > limits.FILE_BYTES:
        raise SCMError(f"{path}: the text would pass {limits.FILE_BYTES // 2**20} MiB and not load. Use pickle")
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(content) if kind_of(path)[1] else content)


def as_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    return "'" + text if _FORMULA.match(text.lstrip("'")) else text


def from_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell.lstrip("'")) else cell


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the writing has succeeded."""
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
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


@contextlib.contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which cannot be swapped in one step: the old one steps aside first."""
    target = path.resolve()
    new, old = (target.with_name(f".{target.name}.{secrets.token_hex(4)}.{word}") for word in ("partial", "old"))
    try:
        new.mkdir()
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
    except OSError as error:
        raise SCMError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in new, old:
            shutil.rmtree(folder, ignore_errors=True)
