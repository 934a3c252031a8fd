"""The options that commands share, and what they stand for."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scm.errors import SCMError

if TYPE_CHECKING:
    from scm.model import Model

Source = Annotated[str, typer.Argument(metavar="MODEL", help="A .scm, BIF, XMLBIF or JSON file, or an example's name.")]
Do = Annotated[list[str] | None, typer.Option("--do", help="An intervention: X=1, smoke=yes or 'X ~ Bernoulli(0.5)'.")]
Params = Annotated[list[str] | None, typer.Option("--param", help="A param's value: effect=3.")]
Given = Annotated[list[str] | None, typer.Option("--given", help="Evidence: W=1 or smoke=yes.")]
Method = Annotated[str, typer.Option(help="auto, exact or sample.")]
Seed = Annotated[int | None, typer.Option(help="Fresh entropy if left out.")]
Device = Annotated[str | None, typer.Option(help="cpu, gpu, gpu:1 and so on, or all.")]
Steps = Annotated[int | None, typer.Option(help="The number of steps, for a model with lags.")]
Json = Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")]


def model_from(source: str, interventions: list[str] | None, params: list[str] | None) -> Model:
    from scm.loading import example, load

    model = example(source) if source.isidentifier() and not Path(source).is_file() else load(source)
    pairs = [setting.partition("=") for setting in params or []]
    if pairs:
        model = model.with_params({name.strip(): _number(name, value) for name, _, value in pairs})
    return model.do("\n".join(_equation(model, text) for text in interventions)) if interventions else model


def _equation(model: Model, text: str) -> str:
    """An intervention as the language spells it. A shell strips quotes, so names and labels may come bare."""
    from scm.language.printer import quoted_label, quoted_name

    name, _, value = (part.strip() for part in text.partition("="))
    if (whole := _whole(model, name)) is None:
        return text
    states = model.states.get(whole, [])
    is_label = value in states or (states and value.isidentifier() and value not in model.variables)
    return f"{quoted_name(whole)}{name[len(whole) :]} = {quoted_label(value) if is_label else value}"


def evidence(model: Model, settings: list[str] | None) -> dict[str, Any]:
    pairs = [[part.strip() for part in setting.partition("=")] for setting in settings or []]
    return {name: value_of(model, name, value) for name, _, value in pairs}


def value_of(model: Model, name: str, text: str) -> Any:
    return text if (whole := _whole(model, name)) is None or whole in model.states else _number(name, text)


def _whole(model: Model, name: str) -> str | None:
    """The variable that a name such as V[2] belongs to."""
    return next((each for each in (name, name.partition("[")[0]) if each in model.variables), None)


def _number(name: str, text: str) -> Any:
    try:
        if text.lstrip().startswith("["):
            return json.loads(text)
        value = float(text)
    except ValueError:
        raise SCMError(f"{name} needs a number, but got {text!r}") from None
    return int(value) if value.is_integer() else value
