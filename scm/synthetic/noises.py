"""A noise as an expression for any variable, with mean 0 and variance 1 where it has them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm.arguments import require_choice
from scm.engine.runner import Plan
from scm.engine.sampling import drawn
from scm.equations.declarations import Equation
from scm.equations.evaluation import formula
from scm.equations.expressions import Draw, Expr, rewrite
from scm.equations.system import System
from scm.errors import SCMError
from scm.language.models import parse_system
from scm.tracing.distributions import is_distribution
from scm.tracing.functions import declaration

# Each with its mean and its variance.
_NAMED = {
    "normal": ("Normal(0, 1)", 0, 1),
    "laplace": ("Laplace(0, 1)", 0, 2),
    "uniform": ("Uniform(-1, 1)", 0, 1 / 3),
    "exponential": ("Exponential(1)", 1, 1),
    "gumbel": ("Gumbel(0, 1)", np.euler_gamma, math.pi**2 / 6),
    "logistic": ("Logistic(0, 1)", 0, math.pi**2 / 3),
    "student_t": ("StudentT(5)", 0, 5 / 3),
    "cauchy": ("Cauchy(0, 1)", math.nan, math.inf),
}


@dataclass(frozen=True)
class Noise:
    expr: Expr
    has_variance: bool

    @classmethod
    def of(cls, noise: Any) -> "Noise":
        """From a name or a NumPyro distribution."""
        if is_distribution(noise):
            expr = System.declare({"noise": declaration("noise", noise)}, {}).equations["noise"].expr
            try:
                mean, variance = float(noise.mean), float(noise.variance)
            except NotImplementedError:
                mean = variance = math.nan
        else:
            require_choice("noise", noise, _NAMED)
            text, mean, variance = _NAMED[noise]
            expr = parse_system(f"noise ~ {text}").equations["noise"].expr
        if variance == 0:
            raise SCMError("the noise must vary, but its variance is 0")
        if not math.isfinite(variance):
            return cls(expr, False)
        return cls(formula("mul", variance**-0.5, formula("add", expr, -mean)), True)

    def trial(self, count: int, random: np.random.Generator) -> np.ndarray:
        plan = Plan(System({"noise": Equation(self.expr)}), ["noise"], np.dtype(float))
        return drawn(plan, (0, int(random.integers(2**32))), count)[0]

    def at(self, name: str) -> Expr:
        return rewrite(self.expr, lambda node: replace(node, owner=name) if isinstance(node, Draw) else node)
