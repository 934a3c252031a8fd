"""How many steps a question about a model with lags needs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from scm.equations.moments import moment
from scm.equations.schema import STEP
from scm.equations.timeline import Timeline
from scm.errors import SCMError
from scm.language.syntax import Node, descend, indexed_name, parse_expression


def horizon(timeline: Timeline, *clues: Any, query: str | None = None) -> int:
    """Up to the last step that the query and the clues name. A clue is a name, evidence, a table, or a list of them."""
    names = _in_query(timeline, parse_expression(query)) if query else iter(())
    steps = [
        timeline.due[part] for name in timeline.schema.indicators if (part := timeline.parts(name)[0]) in timeline.due
    ]
    return 1 + max([0, *steps, *_last_steps(timeline, [*names, *clues])])


def _last_steps(timeline: Timeline, clue: Any) -> Iterator[int]:
    if isinstance(clue, str):
        if clue in timeline.schema.timed:
            raise SCMError(f"{clue} has a value at each step. Name one, as in {clue}[3], or say how many with steps=")
        found = moment(clue, timeline.schema.timed)
        yield (found.step or 0) if found else timeline.due.get(timeline.schema.scalars([clue])[0], 0)
    elif isinstance(clue, list | tuple):
        for item in clue:
            yield from _last_steps(timeline, item)
    elif isinstance(clue, xr.Dataset) and STEP in clue.dims:
        yield int(clue[STEP].max())
    elif isinstance(clue, Mapping | pd.DataFrame | pd.Series):
        for name, value in clue.items():
            if name not in timeline.schema.timed:
                yield from _last_steps(timeline, name)
            elif np.ndim(value) > (axes := len(timeline.schema.shape(name))):
                yield np.shape(value)[-1 - axes] - 1


def _in_query(timeline: Timeline, tree: Node) -> Iterator[str]:
    """A bare name in an intervention means each step, however many there are."""
    covered = set[int]()
    for node in descend(tree):
        if node.kind == "keyword":
            covered.update(
                id(part) for part in descend(node) if part.kind == "name" and part.value in timeline.schema.timed
            )
            yield from [node.value] * (node.value not in timeline.schema.timed)
        elif node.kind == "subscript" and node.children[0].kind in ("name", "world"):
            base, *indices = node.children
            if (
                name := indexed_name(node._replace(children=(base._replace(kind="name"), *indices)))
            ) and "[-" not in name:
                covered.add(id(base))
                yield name
        elif node.kind in ("name", "world") and id(node) not in covered:
            yield node.value
