"""The sampled terms that have one system and one condition, and the choice of how to meet that condition."""

from collections.abc import Sequence

import numpy as np

from scm.arguments import stream_key
from scm.equations.declarations import Equation
from scm.equations.evaluation import formula
from scm.equations.expressions import Expr, Var
from scm.equations.queries import Term
from scm.equations.system import System
from scm.errors import SCMError
from scm.inference.abduction import Abduction
from scm.inference.conditioning import WEIGHT, conditioned, is_possible
from scm.inference.constraints import constraints_of, tolerant
from scm.inference.tempering import ISLANDS, Collapsed, Population
from scm.inference.weights import Impossible, Weigher, generator

_SURVEY, _ENOUGH, _COMMON = 2**14, 2000, 0.05


class Unseen(SCMError):
    """The condition is impossible, or held in too few draws."""


class Group:
    """It streams the `lines` of `system`, weighted by the exponential of WEIGHT less `top` if it has a condition.

    Where that will not do, it has `islands` of posterior draws and their shares, or else a `problem`.
    """

    def __init__(self, system: System, terms: Sequence[Term], n: int, seed: int) -> None:
        self._n, self._seed, self.about = n, seed, terms[0].after_bar
        self.targets: dict[Expr, str] = {}
        added: dict[str, Equation] = {}
        for target in dict.fromkeys(term.target for term in terms):
            name = target.name if isinstance(target, Var) else system.fresh(f"part {len(added) + 1} of the query")
            if not isinstance(target, Var):
                added[name] = Equation(tolerant(target, system.ranges), about=name)
            self.targets[target] = name
        self.lines, self.top, self.how_unseen = dict(self.targets), 0.0, ""
        self.problem: SCMError | None = None
        self.islands: tuple[np.ndarray, np.ndarray] | None = None
        self._plain, self._constraints = system.with_equations(added), constraints_of(terms[0].condition, system)
        self.is_weighted = bool(self._constraints)
        if self.is_weighted:
            # Checking an inequality is far cheaper than solving it, unless it seldom holds.
            self._weigh(solves_bounds=False)
        else:
            self._settle(self._plain)

    @property
    def is_streamed(self) -> bool:
        return self.islands is None and self.problem is None

    def _weigh(self, solves_bounds: bool) -> None:
        names = self.targets.values()
        found = conditioned(self._plain, self._constraints, names, solves_bounds=solves_bounds, is_sampled=True)
        self._found, self.lines = found, {target: f"\0masked {name}" for target, name in self.targets.items()}
        masked = {
            self.lines[target]: Equation(formula("if", is_possible(Var(WEIGHT)), Var(name), 0), about="the query")
            for target, name in self.targets.items()
        }
        self._settle(found.system.with_equations(masked))

    def _settle(self, system: System) -> None:
        self.system, self.noisy = system, set[str]()
        for name in system.ancestors([*self.targets.values(), *[WEIGHT] * self.is_weighted]):
            if system.equations[name].draws or not self.noisy.isdisjoint(system.equations[name].parents):
                self.noisy.add(name)

    def survey(self) -> bool:
        """Tries the weights on a few draws. Returns whether the group is to be streamed as it stood."""
        system, share = self.system, self._share()
        if share < _COMMON and any(constraint.high for constraint in self._constraints):
            self._weigh(solves_bounds=True)
            share = self._share()
        if WEIGHT not in self.noisy and not share:
            self.problem = Unseen(f"the evidence {self.about} is impossible")
        elif share * self._n < min(_ENOUGH, self._n / 10):
            self.sample_posterior()
        return self.is_streamed and self.system is system

    def _share(self) -> float:
        weigher = Weigher(self._found, stays_near=True)
        share, self.top = weigher.survey(generator(self._seed, "survey"), _SURVEY if weigher.size else 32)
        return share

    def sample_posterior(self) -> None:
        """Leaves the group to streaming if it finds no unit that meets the evidence: more draws yet might."""
        abduction, purpose = Abduction(self._plain, self._constraints, [*self.targets.values()]), ["query", self.about]
        try:
            size = int(np.clip(self._n, 2**12, 2**17)) // 1024
            if (lines := abduction.exact_draws([], 1024 * size, self._seed, purpose)) is not None:
                self.islands = lines.reshape(len(lines), 1024, size), np.full(1024, 1 / 1024)
                return
        except Impossible as error:
            self.problem = Unseen(f"the evidence {self.about} {error}")
            return
        try:
            size = int(np.clip(self._n, 2**12, 2**16 if abduction.weigher.size < 8 else 2**14))
            population = Population(abduction.weigher, [], size, generator(self._seed, *purpose))
        except Impossible as error:
            self.how_unseen = abduction.how_impossible(error)
        except Collapsed as error:
            self.problem = SCMError(f"the evidence {self.about} {error}")
        else:
            lines = abduction.values(
                population.noise.reshape(len(population.noise), -1), stream_key(self._seed, purpose)
            )
            self.islands = lines.reshape(len(lines), ISLANDS, -1), population.shares
