"""Parameters written as source code, in Python or in R."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

_LONGEST_VECTOR = 1000


class Code(str):
    """Text to be written as it stands, such as the name of a variable."""


def python_call(function: str, *positional: str, **keywords: Any) -> str:
    arguments = [f"{name}={_python(name, value)}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*positional, *arguments])})"


def r_call(function: str, *positional: str, **keywords: Any) -> str:
    arguments = [f"{name} = {_r(name, value)}" for name, value in keywords.items() if value is not None]
    return f"{function}({', '.join([*positional, *arguments])})"


def variable(name: str, used: bool) -> Code | None:
    return Code(name) if used else None


def _python(name: str, value: Any) -> str:
    if isinstance(value, Code):
        return value
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_python(name, each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        if len(value) > 3 and isinstance(value[1], float) and value[2:].count(value[1]) == len(value) - 2:
            return f"[{_python(name, value[0])}] + [{_python(name, value[1])}] * {len(value) - 1}"
        if len(value) > _LONGEST_VECTOR:
            return f"params[{name!r}]"
        return "[" + ", ".join(_python(name, each) for each in value) + "]"
    if isinstance(value, float) and math.isinf(value):
        return f'float("{value}")'
    return (
        f'"{value}"'
        if isinstance(value, str) and repr(value) == f"'{value}'" and '"' not in value
        else repr(value)
    )


def _r(name: str, value: Any) -> str:
    if isinstance(value, list):
        return name if len(value) > _LONGEST_VECTOR else r_call("c", *(_r(name, each) for each in value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return repr(value).replace("inf", "Inf").removesuffix(".0")
    return _python(name, value)
