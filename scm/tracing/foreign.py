"""NumPyro's other distributions, called by name from text."""

import inspect
from collections.abc import Mapping

from numpyro import distributions

from scm.equations.expressions import Call, Draw, Expr
from scm.errors import SCMError
from scm.tracing.arguments import Argument
from scm.tracing.kernels import PythonKernel, Traced
from scm.tracing.traces import trace


def signature(name: str) -> dict[str, object] | None:
    """The distribution's arguments, with None for those that are required; or None if NumPyro has no such name."""
    constructor = getattr(distributions, name, None) if name[0].isupper() else None
    if not callable(constructor):
        return None
    return {
        parameter.name: None if parameter.default is parameter.empty else "optional"
        for parameter in inspect.signature(constructor).parameters.values()
        if parameter.name != "validate_args"
    }


def named_call(name: str, arguments: Mapping[str, Expr], uniform: Draw) -> Expr:
    keywords = tuple(arguments)

    def function(*values: object) -> object:
        return getattr(distributions, name)(**dict(zip(keywords, values)))

    parameters = tuple(map(Argument, keywords))
    try:
        traced = trace(function, parameters)
    except SCMError as error:
        raise SCMError(f"{name} cannot be used: {error}") from None
    if not traced.foreign:
        usual = traced.family.name if traced.family else "a distribution"
        raise SCMError(f"{name} cannot be used under this name. Write {usual}")
    kernel = PythonKernel(
        Traced(function, parameters, traced), 0, name, keywords, is_distribution=True, is_quantile=True
    )
    return Call(kernel, (*arguments.values(), uniform))
