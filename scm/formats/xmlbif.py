"""XMLBIF 0.3."""

import math
from xml.etree import ElementTree

import numpy as np

from scm.equations.system import System
from scm.errors import SCMError
from scm.formats.networks import Network, numbers


def parse(content: bytes) -> System:
    try:
        root = ElementTree.fromstring(content.lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise SCMError(f"this is not well-formed XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].upper()
    network = Network()
    for variable in root.iter("VARIABLE"):
        name, kind = _one(variable, "NAME"), variable.get("TYPE", "nature")
        if kind.lower() not in ("nature", "discrete"):
            raise SCMError(f"{name} is a {kind} node, but only chance nodes can be read")
        network.declare(name, _texts(variable, "OUTCOME") or _texts(variable, "VALUE"))
    for definition in [*root.iter("DEFINITION"), *root.iter("PROBABILITY")]:
        name, parents = _one(definition, "FOR"), _texts(definition, "GIVEN")
        shape = network.shape(name, parents)
        # Unlike BIF's, this table lists the child fastest.
        flat = numbers(name, " ".join(_texts(definition, "TABLE")).split(), math.prod(shape))
        network.define(name, parents, np.array(flat).reshape(shape))
    return network.system()


def _texts(element: ElementTree.Element, tag: str) -> list[str]:
    return ["".join(child.itertext()).strip() for child in element.findall(tag)]


def _one(element: ElementTree.Element, tag: str) -> str:
    if len(texts := _texts(element, tag)) != 1:
        raise SCMError(f"expected one <{tag}> in each <{element.tag}>, but found {len(texts)}")
    return texts[0]
