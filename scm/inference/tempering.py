"""Sequential Monte Carlo over the noise, for evidence that weighting alone cannot reach.

The evidence is brought in by degrees (Del Moral, Doucet and Jasra 2006). Islands of particles are resampled apart from
each other, so their spread gives a standard error, and their disagreement shows a failure.
"""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scm.engine.batches import Line
from scm.equations.operations import IMPOSSIBLE
from scm.errors import SCMError
from scm.inference.weights import Impossible, Weigher, effective

ISLANDS = 32
_MOST_WORK, _MOST_NOISES = 6 * 10**10, 1000
_KEPT_SHARE, _FORGOTTEN, _ACCEPTANCE, _AGREEMENT = 0.6, 0.3, 0.3, 0.85


class Collapsed(SCMError):
    """Tempering failed too. The message follows the name of the evidence."""


class _State(NamedTuple):
    z: np.ndarray
    base: np.ndarray  # the log density of the first proposals
    gain: np.ndarray  # the posterior's over that


class Population:
    """`noise` has the axes (address, island, particle), and `shares` gives each island's weight."""

    def __init__(self, weigher: Weigher, row: Sequence[float], size: int, random: np.random.Generator) -> None:
        if weigher.size > _MOST_NOISES:
            raise Collapsed(f"is too rare to weight, and tempering takes {_MOST_NOISES:,} noises, not {weigher.size:,}")
        self._weigher, self._row, self._random = weigher, row, random
        self._last_work = weigher.work + _MOST_WORK
        self._patience, self._steps = 1, [0.5, 0.5]
        self._state, self.shares = self._tempered(size // ISLANDS * ISLANDS)
        # Islands that disagree may each have found other modes, so a second run is far larger.
        if effective(self.shares) < _AGREEMENT * ISLANDS:
            self._patience, larger = 2, max(2 * size, min(8 * size, 2**19 // weigher.size))
            with contextlib.suppress(Collapsed):
                self._state, self.shares = self._tempered(larger // ISLANDS * ISLANDS)
        if effective(self.shares) < ISLANDS / 3:
            raise Collapsed("is so rare that separate runs of tempering disagree on it. Give less of it, or intervals")
        self.noise = self._state.z.reshape(weigher.size, ISLANDS, -1)

    def draws(self, n: int) -> np.ndarray:
        """Unweighted, and moved apart from each other."""
        count, parts = self.noise.shape[2], []
        for size in np.diff([*range(0, n, 2**16), n]):
            self._last_work = self._weigher.work + _MOST_WORK
            picks = _resampled(np.repeat(self.shares, count)[None], max(size, 1024), self._random)
            state = _State(*(part[..., self._random.permutation(picks)] for part in self._state))
            parts.append(self._moved(self._moved(state, 1.0), 1.0).z[:, :size])
        return np.concatenate(parts, axis=1)

    def _tempered(self, size: int) -> tuple[_State, np.ndarray]:
        state, heat, log_shares = self._at(self._weigher.proposals(self._random, size)), 0.0, np.zeros(ISLANDS)
        while heat < 1:
            if state.gain.max() < IMPOSSIBLE / 2 and np.ptp(state.gain) < -IMPOSSIBLE / 2:
                raise Impossible("is impossible, or too rare to find")
            gains = state.gain - state.gain.max()
            step = _next_step(gains, 1 - heat)
            logs = (step * gains).reshape(ISLANDS, -1)
            weights = np.exp(logs - logs.max(1, keepdims=True))
            log_shares += logs.max(1) + np.log(weights.sum(1))
            picks = _resampled(weights, size // ISLANDS, self._random)
            heat = 1.0 if step == 1 - heat else heat + step
            state = self._moved(_State(*(part[..., picks] for part in state)), heat)
        shares = np.exp(log_shares - log_shares.max())
        return state, shares / shares.sum()

    def _at(self, z: np.ndarray, is_typical: bool = False) -> _State:
        if self._weigher.work > self._last_work:
            raise Collapsed("is too rare to reach within the limit on work. Give less of it, or intervals")
        excess = self._weigher.log_excess(z)
        logs = self._weigher(z, [Line(np.array([value]), z.shape[1]) for value in self._row], is_typical)
        return _State(z, excess - 0.5 * np.einsum("ij,ij->j", z, z), logs - excess)

    def _moved(self, state: _State, heat: float) -> _State:
        """Metropolis moves that leave a fitted normal unchanged: small ones of every noise, and redraws of some."""
        random, (size, count) = self._random, state.z.shape
        centre = state.z.mean(1, keepdims=True)
        root = _root_of_covariance(state.z - centre)
        first = white = np.linalg.solve(root, state.z - centre)
        first_gain, stayed = state.gain, np.ones(count, bool)
        for move in range(24 * self._patience):
            kind, fresh = move % 2 * (size > 1 and self._steps[0] < 0.7), random.standard_normal((size, count))
            step = self._steps[kind]
            if kind:
                proposal = np.where(random.random((size, count), np.float32) < max(step, 1 / size), fresh, white)
            else:
                proposal = (1 - step**2) ** 0.5 * white + step * fresh
            new = self._at(centre + root @ proposal, is_typical=heat == 1)
            change = new.base - state.base + heat * (new.gain - state.gain)
            change += 0.5 * np.einsum("ij,ij->j", proposal - white, proposal + white)
            accepted = -random.standard_exponential(count) < change
            white = np.where(accepted, proposal, white)
            state = _State(*(np.where(accepted, after, before) for after, before in zip(new, state)))
            self._steps[kind] = min(1.0, step * np.exp(2 * (accepted.mean() - _ACCEPTANCE)))
            stayed &= ~accepted
            memory = max(_correlation(first_gain, state.gain), stayed.mean())
            # Separate modes keep their distance however long the moves go on.
            if max(memory, np.mean(first * white) * (move < 12)) < _FORGOTTEN**self._patience + 2 / count**0.5:
                break
        return state


def _root_of_covariance(centred: np.ndarray) -> np.ndarray:
    size, count = centred.shape
    covariance = centred @ centred.T / count
    spreads = np.sqrt(np.diag(covariance)) + 1e-150
    values, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    return spreads[:, None] * (vectors * np.sqrt(np.maximum(values, 1e-14 * size))) @ vectors.T


def _correlation(a: np.ndarray, b: np.ndarray) -> float:
    a, b = a - a.mean(), b - b.mean()
    return float((a * b).mean() / (a.std() * b.std() + 1e-300))


def _next_step(gains: np.ndarray, most: float) -> float:
    """The longest step that keeps the weights even. It may be 1e-100, while failures are being counted down."""
    gains = gains[:: max(1, len(gains) // 4096)] if (gains > -1).mean() > 0.01 else gains
    gains = gains - gains.max()
    low, high = -120.0, np.log10(most)
    if effective(np.exp(most * gains)) >= _KEPT_SHARE * len(gains):
        return most
    for _ in range(14):
        middle = (low + high) / 2
        low, high = (
            (middle, high) if effective(np.exp(10**middle * gains)) >= _KEPT_SHARE * len(gains) else (low, middle)
        )
    return float(10**low)


def _resampled(weights: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """`count` systematic picks from each line, as positions in the flattened lines."""
    cumulative = weights.cumsum(1)
    passed = np.floor(cumulative / cumulative[:, -1:] * count + random.random((len(weights), 1))).astype(int)
    return np.repeat(np.arange(weights.size), np.diff(np.minimum(passed, count), axis=1, prepend=0).ravel())
