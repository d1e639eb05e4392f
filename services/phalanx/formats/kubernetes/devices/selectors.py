"""A CEL selector of a DeviceClass or of a claim."""

import hashlib
import re
import time
from fractions import Fraction
from functools import cache
from typing import Any

from phalanx.formats.kubernetes.devices.functions import FUNCTIONS, quantity, semver
from phalanx.model.devices.devices import Device
from phalanx.model.life.records import storable

_FREE_SECONDS = 0.25
_SECONDS_PER_DEVICE = 0.0005
"""Ten times what a usual selector takes. One that takes more for long is given up."""
_DOMAIN = re.compile(r"""\[\??\s*["']([^"'\\]+)["']\s*\]|\b(?:attributes|capacity)\s*\.(\w+)""")
_TESTED_DOMAIN = re.compile(r"""["']([^"'\\]+)["']\s*in\s+device\.(?:attributes|capacity)\b(?!\s*[\[.])""")
_EXTENSIONS = "extensions: [{name: sets}, {name: two-var-comprehensions}]"


def digest_of(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


class DeviceSelector:
    def __init__(self, expression: str) -> None:
        self.problem = ""
        """Why it is of no use on any device, as in "costs too much"."""
        self.seconds = 0.0
        self._allowed_seconds = _FREE_SECONDS
        # A domain that a device lacks is an empty map when it is read, and absent when it is tested for.
        named = {"".join(found) for found in _DOMAIN.findall(expression)}
        self._domains = named.difference(_TESTED_DOMAIN.findall(expression))
        try:
            self._program = _environment().compile(expression)
        except (RuntimeError, TypeError, ValueError) as error:
            self.problem = f"cannot be compiled: {_first_line(error)}"

    def verdict(self, device: Device) -> bool | str:
        """Whether it chooses the device, or else its error."""
        verdict, seconds = self._timed(device)
        if seconds > _SECONDS_PER_DEVICE and not self.problem:
            # A pause of the process is not the selector's cost.
            seconds = min(seconds, self._timed(device)[1])
        self.seconds += seconds
        self._allowed_seconds += _SECONDS_PER_DEVICE
        if self.seconds > self._allowed_seconds:
            self.problem = f"costs too much: over {1000 * _SECONDS_PER_DEVICE:g} ms for each device"
        return verdict

    def _timed(self, device: Device) -> tuple[bool | str, float]:
        if self.problem:
            return False, 0
        data, began = {"device": self._input(device)}, time.thread_time()
        try:
            value = self._program.eval(data=data)
        except RuntimeError as error:
            self.problem = f"costs too much: {_first_line(error)}"
            return False, 0
        seconds, kind = time.thread_time() - began, value.type().name()
        if kind == "BOOL":
            return bool(value.plain_value()), seconds
        return _first_line(
            value.plain_value()
        ) if kind == "ERROR" else "its result is not true or false", seconds

    def _input(self, device: Device) -> dict[str, Any]:
        attributes: dict[str, dict[str, Any]] = {domain: {} for domain in self._domains}
        capacity: dict[str, dict[str, Any]] = {domain: {} for domain in self._domains}
        for each in device.attributes:
            domain, _, name = each.name.rpartition("/")
            attributes.setdefault(domain, {})[name] = (
                semver(str(each.value)) if each.kind == "version" else each.value
            )
        for size in device.capacities:
            domain, _, name = size.name.rpartition("/")
            capacity.setdefault(domain or device.driver, {})[name] = quantity(Fraction(size.value, 1000))
        shareable = {"allowMultipleAllocations": device.shareable}
        return {"driver": device.driver, "attributes": attributes, "capacity": capacity} | shareable


def _first_line(error: object) -> str:
    """Without the library's status codes."""
    line = str(error).partition("\n")[0]
    return storable(re.sub(r"^([A-Z_]+: )+(<input>:\d+:\d+: )?| \[[A-Z_]+\]$", "", line), 200)


@cache
def _environment() -> Any:
    """The library is large, and most clusters never need it."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

    def kind(name: str) -> Any:
        return cel.Type.List(cel.Type.DYN) if name == "LIST" else getattr(cel.Type, name)

    def overload(name: str, form: str) -> Any:
        code, result, _ = FUNCTIONS[name]
        arguments = [kind(each) for each in form.lstrip(".").split()]
        return cel.Overload(f"{name} {form}", kind(result), arguments, form.startswith("."), code)

    return cel.NewEnv(
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS),
        variables={"device": cel.Type.DYN},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_lists.ExtLists(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            cel.FunctionDecl(name, [overload(name, form) for form in forms])
            for name, (_, _, forms) in FUNCTIONS.items()
        ],
    )
