"""The weight of the evidence as a function of the noise, which is held as standard normals."""

import math
from collections.abc import Sequence

import numpy as np

from scm.arguments import stream_key
from scm.engine.batches import Line
from scm.engine.diagnosis import diagnose
from scm.engine.lowering import Feed
from scm.engine.runner import Plan
from scm.engine.sampling import drawn
from scm.equations.operations import IMPOSSIBLE
from scm.errors import SCMError
from scm.inference.conditioning import WEIGHT, Conditioned

FLOAT = np.dtype("float64")
_WIDE, _USUAL_REACH, _NEAR = 4.0, 4.0, 9.0
_CACHED_VALUES = 2**14


class Impossible(SCMError):
    """No unit meets the evidence in this row, or none could be found."""

    def __init__(self, how: str = "is impossible", row: int = 0) -> None:
        super().__init__(how)
        self.row = row


def generator(seed: int, *purpose: object) -> np.random.Generator:
    return np.random.default_rng(stream_key(seed, ["posterior", *purpose]))


class Weigher:
    """Proposes from the prior with a share of far wider noise, so that a rare cause of the evidence is found."""

    def __init__(self, found: Conditioned, columns: int = 0, stays_near: bool = False) -> None:
        self.addresses = found.addresses()
        self.size = len(self.addresses)
        self._plan = Plan(
            found.system, [WEIGHT], FLOAT, Feed([*range(columns), *self.addresses], stays_near), raises=False
        )
        self._share = min(0.2, 0.5 / max(self.size, 1))
        self.work = 0  # so far, in rows times draws

    def proposals(self, random: np.random.Generator, count: int) -> np.ndarray:
        z = random.standard_normal((self.size, count))
        z.ravel()[random.choice(z.size, random.binomial(z.size, self._share), replace=False, shuffle=False)] *= _WIDE
        return z

    def log_excess(self, z: np.ndarray) -> np.ndarray:
        """The log of the proposal's density over the prior's."""
        logs, step = np.zeros(z.shape[1]), max(1, _CACHED_VALUES // max(self.size, 1))
        for at in range(0, len(logs), step):
            wide = np.square(z[:, at : at + step]) * (0.5 - 0.5 / _WIDE**2) + math.log(self._share / _WIDE)
            capped = np.minimum(wide, 40)
            logs[at : at + step] = (wide - capped + np.log(np.exp(capped) + (1 - self._share))).sum(0)
        return logs

    def __call__(self, z: np.ndarray, columns: Sequence[Line] = (), is_typical: bool = False) -> np.ndarray:
        """Log weights. A fault is raised where the noise is usual, or is typical of the posterior and often faulty."""
        feed = [*columns, *map(Line, z)]
        (logs,) = drawn(self._plan, (0, 0), z.shape[1], feed)
        self.work += z.shape[1] * (self._plan.rows + 30 * self.size + self.size**2 // 20 + 30)
        if len(faults := np.flatnonzero(~(logs < np.inf))):
            counted = faults[
                (np.abs(z[:, faults]) < _USUAL_REACH).all(0) | (is_typical and len(faults) > len(logs) / 100)
            ]
            if len(counted):
                raise diagnose(self._plan, (0, 0), int(counted[0]), feed)
            logs[faults] = IMPOSSIBLE
        return logs

    def survey(self, random: np.random.Generator, count: int) -> tuple[float, float]:
        """The effective share of draws from the prior, or 0 if too few proposals tell; and the largest log weight."""
        z = self.proposals(random, count).clip(-_NEAR, _NEAR)
        logs = self(z)
        gains = logs - self.log_excess(z)
        weights = np.exp(gains - gains.max())
        if gains.max() < IMPOSSIBLE / 2 or effective(weights) < 30:
            return 0.0, 0.0
        return float(weights.mean() ** 2 / np.exp(np.minimum(gains + logs - 2 * gains.max(), 600)).mean()), float(
            gains.max()
        )


def effective(weights: np.ndarray) -> float:
    """The number of equal weights that would be as good."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
