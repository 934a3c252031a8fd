"""A continuous draw as a rising function of a standard one, which keeps its noise.

The standard draw is then the same in every submodel, so what evidence says of it carries over without rounding.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from scm.equations.evaluation import folded, formula, less
from scm.equations.expressions import Const, Draw, Expr, Law
from scm.equations.families import FAMILIES

_ZERO, _ONE = Const(0), Const(1)


def standardized(draw: Draw, named: Callable[[Draw], Expr]) -> Expr:
    """`named` gives what is to stand for the standard draw."""

    def standard(key: str, *args: Expr) -> Expr:
        return named(replace(draw, family=FAMILIES[key], args=args))

    def checked(factor: Expr, *args: Expr) -> Expr:
        """NaN where the family would refuse these arguments."""
        return formula("mul", factor, folded(Law("valid", draw.family, args or draw.args)))

    def located(loc: Expr, scale: Expr, variate: Expr) -> Expr:
        return formula("add", loc, formula("mul", scale, variate))

    match draw.family.key, draw.args:
        case (("Normal" | "Laplace" | "Logistic" | "Gumbel" | "Cauchy") as key, (loc, scale)):
            return located(loc, checked(scale, _ZERO, scale), standard(key, _ZERO, _ONE))
        case "LogNormal", (loc, scale):
            return formula("exp", located(loc, checked(scale, _ZERO, scale), standard("Normal", _ZERO, _ONE)))
        case "StudentT", (df, loc, scale):
            return located(loc, checked(scale, df, _ZERO, scale), standard("StudentT", df, _ZERO, _ONE))
        case "HalfNormal", (scale,):
            return formula("mul", checked(scale), standard("TruncatedNormal", _ZERO, _ONE, _ZERO, Const(math.inf)))
        case "Uniform", (low, high):
            return located(low, checked(less(high, low)), standard("Uniform", _ZERO, _ONE))
        case "Exponential", (rate,):
            return formula("div", standard("Exponential", _ONE), checked(rate))
        case "Weibull", (scale, concentration):
            return formula(
                "mul",
                checked(scale),
                formula("exp", formula("div", formula("log", standard("Exponential", _ONE)), concentration)),
            )
        case "Pareto", (scale, alpha):
            return formula("mul", checked(scale), formula("exp", formula("div", standard("Exponential", _ONE), alpha)))
        case "Gamma", (concentration, rate):
            return formula("div", standard("Gamma", concentration, _ONE), checked(rate))
        case "Chi2", (df,):
            return formula("mul", checked(Const(2.0)), standard("Gamma", formula("div", df, 2), _ONE))
    return named(draw)
