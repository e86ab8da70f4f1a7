"""Runs a cloud's program with no engine, and notes each call that it makes to Pulumi's SDK.

An output is a `Symbol`, which knows how it was derived: `network.self_link`, not its value.
"""

import builtins
import keyword
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from types import FunctionType
from typing import Any, NoReturn, cast
from unittest.mock import patch

import pulumi
from msgspec import Struct

from gpu_tui.clouds.program import Existing, FleetComponent, Value
from gpu_tui.clouds.registry import cloud_of
from gpu_tui.codegen.functions import Functions
from gpu_tui.codegen.symbols import marked, split_marked
from gpu_tui.codegen.syntax import Call, Code, expression, identifier
from gpu_tui.model.spec import Spec

# What the rest of a project uses, and so no name from a profile may take.
_OWN_NAMES = ("config", "index", "nodes", "pulumi", "user_data", "cloud_init", "read", "to_base64")
_OWN_KEYS = ("name", "project", "ssh_key", "startup_script")
_RESERVED = (*keyword.kwlist, *dir(builtins), *_OWN_NAMES)


class Statement(Struct, frozen=True):
    """A resource or a look-up, and the variable that holds it if anything refers to it."""

    variable: str
    call: Call


class Symbol:
    """Stands in for a `pulumi.Output`, or for the result of a look-up."""

    def __init__(self, text: str, functions: Functions) -> None:
        self._text, self._functions = text, functions

    def _then(self, text: str) -> "Symbol":
        return Symbol(self._text + text, self._functions)

    def __getattr__(self, name: str) -> "Symbol":
        if name.startswith("_"):
            raise AttributeError(name)
        return self._then(f".{name}")

    def __getitem__(self, key: int | str) -> "Symbol":
        return self._then(f"[{expression(key)}]")

    def apply(self, function: Callable[..., Any]) -> "Symbol":
        return self._then(f".apply({self._functions.name_of(function)})")

    def _refuse(self, *arguments: object) -> NoReturn:
        raise TypeError(f"{self._text} has no value yet: use `apply` or `FleetComponent.compute`")

    __bool__ = __iter__ = __format__ = __str__ = _refuse


class Trace:
    """What a program did. `known` has the expressions for strings that it derives by itself."""

    def __init__(self, spec: Spec, known: dict[str, Code]) -> None:
        cloud = cloud_of(spec)
        assert cloud.plugin
        self.package = cloud.plugin.name
        self.statements: list[Statement] = []
        self.functions = Functions()
        self.secrets: dict[str, str] = {}  # by configuration key, what each is
        self.settings: list[str] = []  # the keys of what only the cloud can tell
        self._known = known
        self._variables: dict[pulumi.Resource, str] = {}
        with self._recording(cloud.secret_variables(spec.profile)):
            self.outputs = self._plain(cloud.load_program()(_TracedFleet(spec, self)))

    @contextmanager
    def _recording(self, secret_variables: tuple[str, ...]) -> Iterator[None]:
        def declare(resource: pulumi.Resource, _type: str, name: str, *rest: Any) -> None:
            self._declare(resource, name, *rest)

        sdk = import_module(f"pulumi_{self.package}")
        secrets = {
            name: marked(self._secret(name, f"What the variable {name} held for gpu-tui").text)
            for name in secret_variables
        }
        with ExitStack() as patches:
            for owner, name, stand_in in (
                (os, "environ", {**os.environ, **secrets}),
                (pulumi.CustomResource, "__init__", declare),
                (pulumi.Output, "secret", _Secret),
                (pulumi.Output, "concat", partial(self.call, "pulumi.Output.concat")),
                *(
                    (sdk, name, partial(self._look_up, name))
                    for name, value in vars(sdk).items()
                    if name.startswith("get_") and isinstance(value, FunctionType)
                ),
            ):
                patches.enter_context(patch.object(owner, name, stand_in))
            yield

    def call(self, function: str, *arguments: Any) -> Symbol:
        call = Call(function, tuple(map(self._plain, arguments)))
        return Symbol(expression(call), self.functions)

    def _note(self, name: str, call: Call) -> str:
        taken = (*_RESERVED, self.package, *(each.variable for each in self.statements))
        self.statements.append(Statement(identifier(name, taken), call))
        return self.statements[-1].variable

    def _look_up(self, function: str, /, **keywords: Any) -> Symbol:
        call = Call(f"{self.package}.{function}", (), self._plain(keywords))
        variable = self._note(function.removeprefix("get_").removesuffix("_output"), call)
        return Symbol(variable, self.functions)

    def _declare(
        self, resource: pulumi.Resource, name: str, properties: Any, merged: pulumi.ResourceOptions
    ) -> None:
        keywords = self._plain(properties)
        # As the program wrote them. The SDK has merged in its own, and will again.
        written = vars(cast(_Parent, merged.parent).options).items()
        options = {k.lstrip("_"): v for k, v in written if k != "parent" and v not in (None, [])}
        keywords["opts"] = Call("pulumi.ResourceOptions", (), self._plain(options))
        module = sys.modules[type(resource).__module__].__package__ or ""
        call = Call(
            f"{module.removeprefix('pulumi_')}.{type(resource).__name__}", (name,), keywords
        )
        variable = self._variables[resource] = self._note(split_marked(name)[0], call)
        for output in (*vars(properties), "id"):
            vars(resource)[output] = Symbol(f"{variable}.{output}", self.functions)
        resource._name = name

    def _secret(self, name: str, meaning: str) -> Code:
        key = identifier(name, (*_OWN_KEYS, *self.secrets))
        self.secrets[key] = meaning
        return Code(f'config.require_secret("{key}")')

    def _plain(self, value: Any, name: str = "") -> Any:
        """Return an argument as `syntax` prints it. The SDK takes a dict for any `Args` class."""
        if isinstance(value, Symbol):
            return Code(value._text)
        if isinstance(value, pulumi.Resource):
            return Code(self._variables[value])
        if isinstance(value, _Secret):
            return self._withheld(self._plain(value.value), name)
        if pulumi._types.is_input_type(type(value)):
            value = {key: item for key, item in vars(value).items() if item is not None}
        if isinstance(value, dict):
            return {key: self._plain(item, key) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._plain(item, name) for item in value]
        return self._known.get(value, value) if type(value) is str else value

    def _withheld(self, value: Any, name: str) -> Any:
        """Return configuration in place of each text in an input that the SDK holds secret."""
        if isinstance(value, dict):
            return {key: self._withheld(item, f"{name}.{key}") for key, item in value.items()}
        is_code = isinstance(value, Code) or split_marked(value)[::2] == ["", ""]
        return value if is_code else self._secret(name, f"{name} in the profile")


class _Secret(Struct):
    value: Any


class _Parent(Struct):
    """Carries a resource's options through the SDK, which passes a parent on untouched."""

    options: pulumi.ResourceOptions


class _TracedFleet(FleetComponent):
    """A fleet of which nothing exists. It is no resource: an exported program needs no parent."""

    def __init__(self, spec: Spec, trace: Trace) -> None:
        self.spec, self.existing, self.stop, self._trace = spec, Existing(), None, trace

    def child(self, **options: Any) -> pulumi.ResourceOptions:
        made = super().child(**options)
        made.parent = cast(pulumi.Resource, _Parent(made))
        return made

    def compute(self, function: Callable[..., Value], *arguments: Any) -> Value:
        return cast(Value, self._trace.call(self._trace.functions.name_of(function), *arguments))

    def observed(self, key: str, value: Value) -> Value:
        self._trace.settings.append(key)
        return cast(Value, self._trace.call("config.get_object", key))
