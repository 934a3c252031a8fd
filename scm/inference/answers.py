"""Queries to estimates: exact terms where they exist, sampled ones for the rest, and the arithmetic between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scm.engine.sampling import MERGED_EQUATIONS
from scm.equations.evaluation import evaluate, filled
from scm.equations.expressions import Const, Expr, Op, Param, op, variables_in, walk
from scm.equations.queries import Query, Term
from scm.equations.system import System
from scm.errors import SCMError
from scm.inference.constraints import constraints_of
from scm.inference.elimination import NotExact
from scm.inference.estimate import Estimate
from scm.inference.exact import PATIENT, QUICK, Exact, in_chunks
from scm.inference.groups import Unseen
from scm.inference.sampled import Measured, Run, TooFewDraws

DEFAULT_DRAWS = 10**6
METHODS = ("auto", "exact", "sample")
_MOST_DRAWS, _MOST_WORK = 10**8, 4 * 10**9  # where drawing more stops, in draws and in rows times draws
# No hit in n draws bounds a probability by 3 / n with 95% confidence, as a standard error of 1.5 / n would.
UNSEEN_DRAWS = 1.5

Job = tuple[System, Query]


@dataclass(frozen=True)
class Effort:
    n: int
    seed: int
    method: str = "auto"
    may_draw_more: bool = False
    client: Any = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise SCMError(f'method must be "auto", "exact" or "sample", but got {self.method!r}')


def answers(jobs: Sequence[Job], effort: Effort) -> list[Estimate | SCMError]:
    """Each query's answer, or the reason why it has none. Sampled terms share their noise."""
    known = _exact_terms(jobs, effort, [])
    results: dict[int, Estimate | SCMError] = {}
    pending: list[tuple[int, Job]] = []
    for at, ((system, query), exact) in enumerate(zip(jobs, known)):
        values = {i: float(np.ravel(value)[0]) for i, (value, _) in exact.items()}
        if impossible := [i for i, (_, is_possible) in exact.items() if not is_possible.all()]:
            results[at] = Unseen(f"the evidence {query.terms[impossible[0]].after_bar} is impossible")
        elif len(values) == len(query.terms):
            results[at] = _attempt(_exactly, query, list(values.values()), effort.seed)
        else:
            pending.append((at, (system, _without(query, values))))
    for batch in _batches(pending):
        results |= zip([at for at, _ in batch], _sampled([job for _, job in batch], effort))
    return [results[at] for at in range(len(jobs))]


def answers_by_row(
    jobs: Sequence[Job], columns: Sequence[np.ndarray], labels: Sequence[Any], effort: Effort
) -> list[Estimate]:
    """For queries that read these columns: estimates that hold an array over the rows, which have these labels."""
    try:
        chunks = list(in_chunks(columns, lambda chunk, _: _exact_terms(jobs, effort, chunk, or_none=True)))
    except NotExact:
        if effort.method == "exact":
            raise
        return _row_by_row(jobs, columns, labels, effort)
    estimates = []
    for at, (_, query) in enumerate(jobs):
        terms, is_possible = np.empty((len(query.terms), len(labels))), np.ones(len(labels), bool)
        for part, known in chunks:
            for term, (value, possible) in known[at].items():
                terms[term, part] = value
                is_possible[part] &= possible
        if not is_possible.all():
            raise SCMError(f"the evidence in row {labels[int(is_possible.argmin())]} is impossible")
        with np.errstate(all="ignore"):
            values = _value(query.formula, terms)
        if not (is_finite := np.isfinite(values)).all():
            raise SCMError(f"in row {labels[is_finite.argmin()]}: {_not_finite(query, terms[:, is_finite.argmin()])}")
        estimates.append(Estimate(values, np.zeros(len(labels)), True, 0, effort.seed, query.note))
    return estimates


def require(answer: Estimate | SCMError) -> Estimate:
    if isinstance(answer, SCMError):
        raise SCMError(str(answer))
    return answer


def _row_by_row(
    jobs: Sequence[Job], columns: Sequence[np.ndarray], labels: Sequence[Any], effort: Effort
) -> list[Estimate]:
    distinct, firsts, places = np.unique(np.column_stack(columns), return_index=True, return_inverse=True, axis=0)
    if effort.may_draw_more:
        effort = replace(effort, n=int(np.clip(100 * effort.n // len(distinct), 10**4, effort.n)))
    found = []
    for row, first in zip(distinct.tolist(), firsts):
        values = {
            index: Const(int(value) if value.is_integer() and abs(value) < 2**53 else value)
            for index, value in enumerate(row)
        }

        def at_row(query: Query, values: dict[int, Const] = values) -> Query:
            return replace(
                query,
                terms=tuple(replace(t, condition=t.condition and filled(t.condition, values)) for t in query.terms),
            )

        try:
            found.append([*map(require, answers([(system, at_row(query)) for system, query in jobs], effort))])
        except SCMError as error:
            raise SCMError(f"in row {labels[first]}: {error}") from None
    return [
        replace(
            each[0],
            value=np.array([e.value for e in each])[places],
            stderr=np.array([e.stderr for e in each])[places],
            exact=all(e.exact for e in each),
            n=max(e.n for e in each),
        )
        for each in zip(*found)
    ]


def _exact_terms(
    jobs: Sequence[Job], effort: Effort, columns: Sequence[np.ndarray], or_none: bool = False
) -> list[dict[int, tuple[Any, np.ndarray]]]:
    """For each job, the terms that have an exact value, with whether their evidence is possible."""
    known: list[dict[int, tuple[Any, np.ndarray]]] = [{} for _ in jobs]
    if effort.method == "sample":
        if or_none:
            raise NotExact()
        return known
    groups: dict[tuple[int, Expr | None], list[tuple[int, int, Term]]] = {}
    for at, (system, query) in enumerate(jobs):
        for index, term in enumerate(query.terms):
            groups.setdefault((id(system), term.condition), []).append((at, index, term))
    for (_, condition), members in groups.items():
        system, names = jobs[members[0][0]][0], variables_in(*(term.target for _, _, term in members))
        budget = PATIENT if effort.method == "exact" else QUICK
        exact = Exact(system, constraints_of(condition, system), names, columns, budget)
        for at, index, term in members:
            try:
                known[at][index] = exact.statistic(term.statistic, term.target)
            except NotExact as error:
                if or_none or effort.method == "exact":
                    raise NotExact(f'{jobs[at][1].text} has no exact answer: {error}. Use method="auto"') from None
    return known


def _without(query: Query, values: dict[int, float]) -> Query:
    """With these terms as numbers."""
    if not values:
        return query
    rest = [index for index in range(len(query.terms)) if index not in values]
    changes = {str(i): Const(value) for i, value in values.items()} | {
        str(i): Param(str(k)) for k, i in enumerate(rest)
    }
    return replace(query, formula=filled(query.formula, changes), terms=tuple(query.terms[i] for i in rest))


def _batches(pending: Sequence[tuple[int, Job]]) -> list[list[tuple[int, Job]]]:
    batches, size, last = list[list[tuple[int, Job]]](), math.inf, None
    for at, job in pending:
        if job[0] is not last:
            size, last = size + len(job[0].equations), job[0]
            if size > MERGED_EQUATIONS:
                batches.append([])
                size = len(job[0].equations)
        batches[-1].append((at, job))
    return batches


def _sampled(jobs: Sequence[Job], effort: Effort) -> list[Estimate | SCMError]:
    run, n = Run([(system, query.terms) for system, query in jobs], effort.n, effort.seed), effort.n

    def estimate(at: int, query: Query) -> Estimate:
        return _propagated(query, run.measured(at, query.text), run.is_whole(at), effort.seed)

    while True:
        run.draw_up_to(n, effort.client)
        found = [_attempt(estimate, at, query) for at, (_, query) in enumerate(jobs)]
        is_affordable = 10 * n <= _MOST_DRAWS and 0 < 10 * n * run.rows <= _MOST_WORK
        if not (effort.may_draw_more and is_affordable and any(isinstance(each, TooFewDraws) for each in found)):
            return found
        n *= 10


def _attempt(function: Any, *args: Any) -> Estimate | SCMError:
    try:
        with np.errstate(all="ignore"):
            return function(*args)
    except SCMError as error:
        return error


def _value(formula: Expr, terms: Any) -> Any:
    return evaluate(formula, np, {str(i): value for i, value in enumerate(terms)})


def _not_finite(query: Query, terms: Any) -> SCMError:
    return SCMError(f"{query.text} is not a finite number: its terms are {', '.join(f'{v:.6g}' for v in terms)}")


def _exactly(query: Query, terms: list[float], seed: int) -> Estimate:
    if not math.isfinite(value := float(_value(query.formula, np.array(terms)))):
        raise _not_finite(query, terms)
    return Estimate(value, 0.0, True, 0, seed, query.note)


def _propagated(query: Query, terms: Measured, is_whole: Sequence[bool], seed: int) -> Estimate:
    """The delta method."""
    # What one more draw of a kind not yet seen could add. It matters only where hardly any draw differs from the rest.
    unseen, is_lumpy = UNSEEN_DRAWS / terms.hits, np.array(is_whole) | (np.diag(terms.covariance) <= 0)

    def with_error(expr: Expr) -> tuple[float, float]:
        value = float(_value(expr, terms.values))
        nudged = terms.values + 1e-100j * np.eye(len(unseen))  # The complex step has no cancellation.
        slope = np.array([_value(expr, row).imag for row in nudged]) * 1e100
        doubt = (slope * unseen) ** 2 @ (is_lumpy | (value == 0))
        return value, math.sqrt(max(slope @ terms.covariance @ slope, 0) + doubt)

    for divisor in _divisors(query.formula):
        value, stderr = with_error(divisor)
        if stderr > 0 and abs(value) < 3 * stderr:
            raise TooFewDraws(
                f"{query.text} divides by, or takes the log of, {value:.3g} ± {stderr:.2g}, which {terms.n:,} draws "
                "cannot tell from 0. Raise n"
            )
    value, stderr = with_error(query.formula)
    if not math.isfinite(value) or not math.isfinite(stderr):
        raise _not_finite(query, terms.values)
    return Estimate(value, stderr, bool(np.isinf(terms.hits).all()), terms.n, seed, query.note)


def _divisors(formula: Expr) -> list[Expr]:
    """The parts at whose zero the formula is singular, and so the delta method fails."""
    found = []
    for node in walk(formula):
        match node:
            case Op("div", (_, part)) | Op("log" | "sqrt", (part,)):
                found.append(part)
            case Op("logit", (part,)):
                found += [part, op("add", part, Const(-1))]
            case Op("pow", (part, exponent)) if not (isinstance(exponent, Const) and exponent.value >= 1):
                found.append(part)
    return found
