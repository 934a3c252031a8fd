"""Methods that work only where the data gives its causal order away."""

from typing import Any

import numpy as np

from scm.arguments import generator, require_choice
from scm.columns import as_frame, read_columns
from scm.discover.problem import Discovery, discovery
from scm.metrics.sortability import SCORES, require_numbers


def sort_and_regress(data: Any, by: str = "variance", seed: int | None = None) -> Discovery:
    """A DAG from sorting by "variance", by "r2" or at "random", and regressing each variable on the earlier ones.

    Parents are chosen by the adaptive lasso and BIC (Reisach et al. 2021 and 2023).
    """
    require_choice("by", by, [*SCORES, "random"])
    columns = require_numbers(read_columns(as_frame(data), ()))
    columns.require_rows(len(columns.names) + 2, "a regression on all the other variables")
    columns.require_variation()
    scores = generator(seed, "order").random(len(columns.names)) if by == "random" else SCORES[by](columns)
    order = np.argsort(scores, kind="stable")
    correlation, names = columns.correlation[np.ix_(order, order)], [columns.names[at] for at in order]
    # Row i of the inverse factor holds the regression of variable i on those before it.
    inverse, edges = np.linalg.inv(np.linalg.cholesky(correlation)), []
    for child in range(1, len(names)):
        scales, unexplained = abs(inverse[child, :child] / inverse[child, child]), inverse[child, child] ** -2
        noise = unexplained / (columns.rows - child - 1)
        parents = _lasso_support(correlation[:child, :child], correlation[child, :child], scales, noise, columns.rows)
        edges += [(names[parent], "-->", names[child]) for parent in parents]
    return discovery(edges, columns.names, "dag")


def _lasso_support(among: np.ndarray, target: np.ndarray, scales: np.ndarray, noise: float, rows: int) -> list[int]:
    """The inputs at the knot of the lasso's path (Efron et al. 2004) that has the least BIC."""
    gram, pull = among * scales * scales[:, None], target * scales
    weights, active, best = np.zeros(len(pull)), [int(abs(pull).argmax())], (1 / noise, list[int]())
    floor = rows - len(pull) - 1  # the misfit of the full regression
    while floor + np.log(rows) * (len(active) - 2) < best[0] and (level := abs(pull[active]).max()) > 1e-14:
        direction = np.linalg.solve(gram[np.ix_(active, active)], np.sign(pull[active]))
        slope = direction @ gram[active]
        with np.errstate(all="ignore"):
            joins = np.array([(level - pull) / (1 - slope), (level + pull) / (1 + slope)])
            leaves = -weights[active] / direction
        joins[:, active] = np.inf
        joins, leaves = (np.where(steps > 1e-12 * level, steps, np.inf) for steps in (joins, leaves))
        step = min(joins.min(), leaves.min(), level)
        weights[active] += step * direction
        pull -= step * slope
        if step == leaves.min():
            weights[active.pop(int(leaves.argmin()))] = 0
        misfit = (1 - weights @ (target * scales + pull)) / noise
        best = min(best, (misfit + np.log(rows) * len(active), sorted(active)))
        if step == level:
            break
        if step == joins.min():
            active.append(int(joins.min(0).argmin()))
    return best[1]
