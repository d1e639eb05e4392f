"""CEL expressions over an object's `metadata` and `spec`."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from phalanx.model.errors import InvalidInput


def check_expression(text: str, field: str) -> None:
    try:
        _compiled(text)
    except RuntimeError as error:
        raise InvalidInput(field, f"is not valid CEL: {str(error).splitlines()[0]}") from None


def evaluate(text: str, raw: Mapping[str, Any], field: str) -> Any:
    value = _compiled(text).eval(data={"metadata": raw["metadata"], "spec": raw.get("spec") or {}})
    if value.type().name() == "ERROR":
        raise InvalidInput(field, f"cannot be worked out: {value.plain_value()}")
    return value.plain_value()


@cache
def _compiled(text: str) -> Any:
    """The library is large, and most commands never need it."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_math, ext_optional

    extensions = [ext_bindings.ExtBindings(), ext_math.ExtMath(), ext_optional.ExtOptional()]
    variables = dict.fromkeys(("metadata", "spec"), cel.Type.DYN)
    return cel.NewEnv(variables=variables, extensions=extensions).compile(text)
