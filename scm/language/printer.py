"""Equations to text that parses back to the same equations."""

import itertools
import json
import math
from collections.abc import Callable, Sequence

import numpy as np

from scm.equations import labels
from scm.equations.expressions import Call, Column, Const, Draw, Expr, Lookup, Op, Param, Var, entries_of, negated
from scm.equations.labels import States
from scm.equations.schema import indicator
from scm.equations.system import System
from scm.equations.timeline import Timeline, whole_params
from scm.language.resolver import COMPARISONS, PRODUCTS

_IF, _OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(10)
_SIGNS = {name: sign for sign, name in (COMPARISONS | PRODUCTS).items()}
_RESERVED = {"if", "else", "and", "or", "not"}

Text = tuple[str, int]  # and how tightly it binds


def quoted_name(name: str) -> str:
    if name.isidentifier() and name not in _RESERVED:
        return name
    return "`" + quoted_label(name)[1:-1].replace('\\"', '"').replace("`", "\\`") + "`"


def quoted_label(label: str) -> str:
    return json.dumps(label, ensure_ascii=False)


def _within(text: Text, level: int) -> str:
    return text[0] if text[1] >= level else f"({text[0]})"


class Printer:
    def __init__(self, system: System | Timeline) -> None:
        self._system, self._terms = system, 0
        self._types = system.equations if isinstance(system, System) else system.scope.equations

    def model(self) -> str:
        system, schema, labelled = self._system, self._system.schema, set[str]()
        lines = [
            f"param {quoted_name(name)} = {np.asarray(value).tolist()!r}"
            for name, value in whole_params(system).items()
        ]
        masked = {indicator(name): name for name in schema.missing}
        for name, equation in system.equations.items():
            expr, whole = equation.expr, system.whole_of(name)
            needs_states = whole != name or not (_is_categorical(expr) and not _shared_indices(expr))
            if equation.states and needs_states and whole not in labelled:
                labelled.add(whole)
                lines.append(f"states {quoted_name(whole)} = [{', '.join(map(quoted_label, equation.states))}]")
            is_draw = isinstance(expr, Draw) or (isinstance(expr, Call) and expr.kernel.is_distribution)
            role = (
                "missing "
                if whole in masked
                else "select "
                if whole in schema.selected
                else "latent " * equation.latent
            )
            shown = quoted_name(masked.get(whole, whole)) + name[len(whole) :]
            lines.append(f"{role}{shown} {'~' if is_draw else '='} {self.right_side(name)}")
        return "\n".join(lines)

    def name(self, name: str) -> str:
        whole = self._system.whole_of(name)
        return quoted_name(whole) + name[len(whole) :]

    def right_side(self, name: str, expr: Expr | None = None) -> str:
        states, self._terms = self._types[name].states, 0
        expr = expr or self._system.equations[name].expr
        return (self._position(expr, states) if states else self._number(expr))[0]

    def history(self) -> str:
        """The interventions that made the system, as `do` takes them, with an empty line between one and the next."""
        return "\n\n".join(
            "\n".join(f"{self.name(name)} = {self.right_side(name, expr)}" for name, expr in settings.items())
            for settings in self._system.history
        )

    def expression(self, expr: Expr) -> str:
        return self._number(expr)[0]

    def _states(self, expr: Expr) -> States | None:
        return self._types[expr.name].states if isinstance(expr, Var) else None

    def _position(self, expr: Expr, states: States) -> Text:
        match expr:
            case Const(value) if value in range(len(states)):
                return quoted_label(states[int(value)]), _ATOM
            case Var(name) if self._states(expr) == states:
                return self.name(name), _ATOM
            case Op("if"):
                return self._conditional(expr, lambda branch: self._position(branch, states))
            case Op("match", (value, *_)):
                return self._number(value)
            case Lookup():
                return self._table(expr, [self._position(entry, states)[0] for entry in entries_of(expr)])
            case Draw() if _is_categorical(expr):
                return self._draw(expr, states)
        return self._number(expr)

    def _number(self, expr: Expr) -> Text:
        match expr:
            case Const(value):
                return self._literal(value), _SIGN if value < 0 else _ATOM
            case Var(name) if (states := self._states(expr)) and not labels.spell_positions(states):
                return f"position({self.name(name)})", _ATOM
            case Var(name) | Param(name):
                return self.name(name), _ATOM
            case Op():
                return self._operation(expr)
            case Column():
                return "...", _ATOM
            case Draw():
                return self._draw(expr, None)
            case Lookup(entries, (Var(name) as index,)) if (
                (states := self._states(index))
                and not labels.spell_positions(states)
                and entries.tolist() == labels.spelled_numbers(states)
            ):
                return self.name(name), _ATOM
            case Lookup():
                return self._table(expr, [self._number(entry)[0] for entry in entries_of(expr)])
            case Call(kernel, (*args, Draw() as uniform)) if kernel.is_distribution:
                shown = [f"{name}={self._number(arg)[0]}" for name, arg in zip(kernel.keywords, args)]
                return f"{kernel.name}({', '.join(shown + self._address(uniform))})", _ATOM
        assert isinstance(expr, Call)
        shown = [self.name(arg.name) if isinstance(arg, Var) else self._number(arg)[0] for arg in expr.args[:-1]]
        return f"<{expr.kernel.name}>({', '.join(dict.fromkeys(shown))})", _ATOM

    def _literal(self, value: float) -> str:
        if math.isnan(value):
            return "(0 / 0)"
        is_shadowed = math.isinf(value) and ("inf" in self._system.equations or "inf" in self._system.params)
        return repr(value).replace("inf", "1e999") if is_shadowed else repr(value)

    def _operation(self, expr: Op) -> Text:
        name, args = expr.name, expr.args

        def joined(sign: str, first: int, later: int) -> str:
            return sign.join(_within(self._number(arg), later if i else first) for i, arg in enumerate(args))

        match name:
            case "add":
                return self._sum(args), _SUM
            case "mul":
                is_nested = isinstance(args[0], Op) and args[0].name == "mul"
                return joined(" * ", _SIGN if is_nested else _PRODUCT, _SIGN), _PRODUCT
            case "div" | "floordiv" | "mod":
                return joined(f" {_SIGNS[name]} ", _PRODUCT, _SIGN), _PRODUCT
            case "pow":
                return joined("^", _ATOM, _SIGN), _POWER
            case "neg":
                return "-" + joined("", _POWER, _POWER), _SIGN
            case "not":
                return "not " + joined("", _NOT, _NOT), _NOT
            case "and":
                return joined(" and ", _NOT, _NOT), _AND
            case "or":
                return joined(" or ", _AND, _AND), _OR
            case "if":
                return self._conditional(expr, self._number)
            case "match":
                value = _within(self._number(args[0]), _SUM)
                tests = (f"{i} if {value} == {self._number(number)[0]} else " for i, number in enumerate(args[1:]))
                return "".join(tests) + "0 / 0", _IF
            case _ if name in _SIGNS:
                states = self._states(args[0]) or self._states(args[1])
                comparable = all(self._states(a) == states or (isinstance(a, Const)) for a in args)
                if states and comparable and (name in ("eq", "ne") or not labels.spelled_numbers(states)):
                    return f" {_SIGNS[name]} ".join(self._position(arg, states)[0] for arg in args), _COMPARISON
                return joined(f" {_SIGNS[name]} ", _SUM, _SUM), _COMPARISON
        return f"{name}({joined(', ', _IF, _IF)})", _ATOM

    def _sum(self, terms: Sequence[Expr]) -> str:
        parts = [_within(self._number(terms[0]), _PRODUCT)]
        for term in terms[1:]:
            match term:
                case Op("neg", (inner,)):
                    parts.append("- " + _within(self._number(inner), _PRODUCT))
                case Const(value) | Op("mul", (Const(value), *_)) if value < 0:
                    parts.append("- " + _within(self._number(negated(term)), _PRODUCT))
                case _:
                    parts.append("+ " + _within(self._number(term), _PRODUCT))
        return " ".join(parts)

    def _conditional(self, expr: Op, show: Callable[[Expr], Text]) -> Text:
        condition, then, otherwise = expr.args
        return f"{_within(show(then), _OR)} if {_within(self._number(condition), _OR)} else {show(otherwise)[0]}", _IF

    def _draw(self, draw: Draw, states: States | None) -> Text:
        if not _is_categorical(draw):
            defaults = zip(draw.family.defaults.items(), draw.args)
            shown = [
                f"{name}=" * (name == "logits" or (draw.family.name == "TruncatedNormal" and name in ("low", "high")))
                + self._number(arg)[0]
                for (name, default), arg in defaults
                if not (default in (math.inf, -math.inf) and arg == Const(default))
            ]
        else:
            shown = ["logits=" * draw.family.key.endswith("Logits") + self._weights(draw, states)]
        return f"{draw.family.name}({', '.join(shown + self._address(draw))})", _ATOM

    def _weights(self, draw: Draw, states: States | None) -> str:
        if columns := _shared_indices(draw):
            rows = zip(*map(entries_of, columns))
            return self._table(columns[0], [f"[{', '.join(self._number(p)[0] for p in row)}]" for row in rows])[0]
        weights = [self._number(arg)[0] for arg in draw.args]
        if states:
            return "{" + ", ".join(f"{quoted_label(label)}: {weight}" for label, weight in zip(states, weights)) + "}"
        return f"[{', '.join(weights)}]"

    def _address(self, draw: Draw) -> list[str]:
        """Nothing if the parser would give this term its address anyway."""
        if draw.term != str(self._terms):
            return [f"noise={quoted_label(draw.term)}"]
        self._terms += 1
        return []

    def _table(self, table: Lookup, entries: list[str]) -> Text:
        shape = table.entries.shape
        axes = [
            s if (s := self._states(index)) and len(s) == size else None for index, size in zip(table.indices, shape)
        ]
        indices = ", ".join(
            (self._position(index, states) if states else self._number(index))[0]
            for index, states in zip(table.indices, axes)
        )
        if not any(axes):
            return f"{_nested(np.array(entries, object).reshape(shape).tolist())}[{indices}]", _ATOM
        keys = itertools.product(
            *(map(quoted_label, s) if s else map(str, range(size)) for s, size in zip(axes, shape))
        )
        rows = [
            f"({', '.join(key)}): {entry}" if len(key) > 1 else f"{key[0]}: {entry}"
            for key, entry in zip(keys, entries)
        ]
        body = ", ".join(rows) if sum(map(len, rows)) < 60 else "".join(f"\n    {row}," for row in rows) + "\n"
        return f"{{{body}}}[{indices}]", _ATOM


def _nested(rows: list | str) -> str:
    return rows if isinstance(rows, str) else f"[{', '.join(map(_nested, rows))}]"


def _is_categorical(expr: Expr) -> bool:
    return isinstance(expr, Draw) and expr.family.name == "Categorical"


def _shared_indices(draw: Expr) -> list[Lookup]:
    """A Categorical's arguments, if they are the columns of one table."""
    assert isinstance(draw, Draw)
    columns = [arg for arg in draw.args if isinstance(arg, Lookup)]
    layouts = {(column.indices, column.entries.shape) for column in columns}
    return columns if len(columns) == len(draw.args) and len(layouts) == 1 else []
