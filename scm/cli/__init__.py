"""The `scm` command. It imports JAX only once a command needs it."""

import atexit
import gc
import os
import platform
import sys

import platformdirs
import typer

from scm.cli.discovery import benchmark, discover, generate
from scm.cli.graphs import adjust, show
from scm.cli.models import compare, query, sample
from scm.errors import SCMError

app = typer.Typer(
    help="Simulate structural causal models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in sample, query, compare, adjust, show, generate, discover, benchmark:
    app.command()(command)


def keep_programs() -> None:
    """JAX reads these when it is imported. A program is compiled for one processor, so each machine has its own."""
    cache = platformdirs.user_cache_path("scm", False) / platform.node()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def main() -> None:
    keep_programs()
    # Collecting among the objects that imports make, and again at the exit, takes an eighth of a short command.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="scm")
    except SCMError as error:
        sys.exit(f"error: {error}")
