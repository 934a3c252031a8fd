"""An equation whose value is an array of expressions, as one equation for each component."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scm.equations.evaluation import filled, formula, less, total
from scm.equations.expressions import Const, Draw, Expr, Var, rewrite, walk
from scm.equations.schema import components
from scm.errors import SCMError

MATRICES = ("covariance_matrix", "precision_matrix", "scale_tril")
_MOST_SYMBOLIC = 4


def boxed(items: Sequence[object], shape: tuple[int, ...] | None = None) -> np.ndarray:
    """As an array of objects, which NumPy does not look into."""
    return np.fromiter(items, object, len(items)).reshape(len(items) if shape is None else shape)


def split(name: str, exprs: np.ndarray) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """Each component's expression; and each draw that several share, as a latent that the graph can then show."""
    flat, names = exprs.ravel().tolist(), components(name, exprs.shape)
    draws = [{node.address for node in walk(expr) if isinstance(node, Draw)} for expr in flat]
    uses, shared = Counter(address for each in draws for address in each), dict[str, Expr]()
    base, step = re.fullmatch(r"(.*?)((?:\[\w+\])?)", name, re.DOTALL).groups()  # type: ignore[union-attr]

    def owned(node: Expr, part: str) -> Expr:
        if not isinstance(node, Draw):
            return node
        if uses[node.address] == 1:
            return replace(node, owner=part, term=node.term.removesuffix(part[len(name) :]))
        latent = f"{base}.noise{node.term.replace('[', '_').replace(']', '')}{step}"
        if shared.setdefault(latent, draw := replace(node, owner=latent, term="0")) != draw:
            raise SCMError(f"in {name}: two distributions share noise across components. Give it to a latent variable")
        return Var(latent)

    parts = {
        part: rewrite(expr, lambda node, part=part: owned(node, part)) if own else expr  # type: ignore[misc]
        for part, expr, own in zip(names, flat, draws)
    }
    return parts, shared


def multivariate_normal(loc: Sequence[Expr], kind: str, matrix: np.ndarray, noise: Sequence[Expr]) -> list[Expr]:
    """loc + L z, where L is the covariance's lower Cholesky factor and z the standard normal `noise`."""
    size = len(noise)
    if matrix.shape != (size, size):
        raise SCMError(f"{kind} must be {size} by {size}, but has the shape {matrix.shape}")
    rows = [[filled(entry, {}) for entry in row] for row in matrix.tolist()]
    if kind == "factor":  # NumPyro's, whose upper half it does not read either
        rows = [row[: at + 1] for at, row in enumerate(rows)]
        if any(isinstance(entry, Const) and math.isnan(entry.value) for row in rows for entry in row):
            raise SCMError("the covariance must be positive definite")
    elif kind == "scale_tril":
        if any(entry != Const(0) for at, row in enumerate(rows) for entry in row[at + 1 :]):
            raise SCMError("scale_tril must have zeros above its diagonal")
    elif all(isinstance(entry, Const) for row in rows for entry in row):
        rows = _factor_of_numbers(kind, np.array([[entry.value for entry in row] for row in rows], float))  # type: ignore[union-attr]
    elif kind == "covariance_matrix" and size <= _MOST_SYMBOLIC:
        rows = _factor_of_formulas(rows)
    else:
        raise SCMError(
            f"a matrix that depends on params or parents must be a scale_tril, or a covariance_matrix of up to "
            f"{_MOST_SYMBOLIC} by {_MOST_SYMBOLIC}"
        )
    terms = ([formula("mul", weight, z) for weight, z in zip(row, noise) if weight != Const(0)] for row in rows)
    return [total("add", [mean, *row]) for mean, row in zip(loc, terms)]


def _factor_of_numbers(kind: str, matrix: np.ndarray) -> list[list[Expr]]:
    try:
        if not np.allclose(matrix, matrix.T, rtol=1e-6, atol=1e-12 * abs(matrix).max()):
            raise np.linalg.LinAlgError
        factor = np.linalg.cholesky(np.linalg.inv(matrix) if kind == "precision_matrix" else matrix)
    except np.linalg.LinAlgError:
        raise SCMError(f"{kind} must be symmetric and positive definite") from None
    return [[*map(Const, row)] for row in factor.tolist()]


def _factor_of_formulas(matrix: list[list[Expr]]) -> list[list[Expr]]:
    """Where the matrix is not positive definite, a root has no value, and the draw is a fault."""
    factor: list[list[Expr]] = []
    for i, row in enumerate(matrix):
        factor.append([])
        for j in range(i + 1):
            if row[j] != matrix[j][i]:
                raise SCMError(f"covariance_matrix must be written symmetrically, but differs at [{i}, {j}]")
            rest = less(row[j], total("add", [formula("mul", a, b) for a, b in zip(factor[i][:j], factor[j])]))
            factor[i].append(formula("sqrt", rest) if i == j else formula("div", rest, factor[j][j]))
    return factor
