"""A file of results by key that grows a line at a time, so that an interrupted run can resume."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from scm import storage
from scm.errors import SCMError

_FIRST_LINE = '{"scm_checkpoint": 1}'


class Journal:
    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self._path, self.entries = Path(path).expanduser() if path else None, dict[str, Any]()
        if not self._path:
            return
        if not self._path.exists() or not self._path.stat().st_size:
            with storage.replacing(self._path) as temporary:
                temporary.write_text(_FIRST_LINE)
        with storage.naming(self._path), self._path.open("rb") as file:
            if file.readline(100).strip() != _FIRST_LINE.encode():
                raise SCMError("this is no checkpoint of this release of scm, so it is left alone. Name another file")
            for line in file:
                with contextlib.suppress(ValueError):  # A line that an interruption cut short
                    self.entries.update(json.loads(line))

    def add(self, key: str, result: Any) -> None:
        if self._path:
            with storage.naming(self._path), self._path.open("a") as file:
                file.write("\n" + json.dumps({key: result}))
