"""Runs a command in this checkout's own environment, and sets that up first if need be.

python3 run.py scm compare models/kidney_stones.scm treatment recovered
python3 run.py pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def set_up(extras: str) -> None:
    fingerprint = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:12]
    if any((ENVIRONMENT / f"installed-{fingerprint}{each}").exists() for each in (extras, "[dev]")):
        return
    print(f"Installing into {ENVIRONMENT}. This takes a minute or two, once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True)
    install = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}"]
    if subprocess.call(install, cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed. The reason is in pip's message above.")
    (ENVIRONMENT / f"installed-{fingerprint}{extras}").touch()


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before pip can say so
        sys.exit("scm needs Python 3.11 or later.")
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    program, *arguments = sys.argv[1:]
    set_up("" if program == "scm" else "[dev]")
    sys.exit(subprocess.call([PROGRAMS / program, *arguments]))
