"""Reads the source of a project's function, and copies a function with a quicker reverse()."""

import ast
import builtins
import dis
import inspect
import linecache
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from django import urls
from django.contrib.sitemaps import Sitemap
from django.utils.functional import lazy

from ...compat.urlconf import is_reverse_patched
from ..routes import QuickReverse

Definition = ast.FunctionDef | ast.Lambda
Method = Callable[[Any], Any]

_LAZY_REVERSE = lazy(QuickReverse.reverse, str)  # once, since lazy() makes a class


class Obstacle(Exception):
    """What keeps a section from being faster, as `--explain` says it."""


def is_djangos_own(member: object) -> bool:
    """Tell whether a method or a property is as django.contrib.sitemaps has it, and not patched."""
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return getattr(function, "__globals__", {}).get("__name__") == Sitemap.__module__


def signature_of(function: Any, *, follow_wrapped: bool = True) -> inspect.Signature:
    """Read a signature without evaluating its annotations, whose names may not be imported."""
    options: dict[str, Any] = {"follow_wrapped": follow_wrapped}
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        options["annotation_format"] = Format.STRING
    return inspect.signature(function, **options)


def module_of(function: object) -> str:
    """Name the module that holds a function's code. A wrapper copies `__module__`."""
    return str(getattr(function, "__globals__", {}).get("__name__"))


def is_of_a_library(function: object) -> bool:
    return module_of(function).partition(".")[0] in {"django", *sys.stdlib_module_names}


def definition_of(function: object) -> Definition:
    """Return a function's syntax tree, from source that compiles to the loaded code."""
    if type(function) is not FunctionType:
        raise Obstacle("is no ordinary function")
    code = function.__code__
    # The file may have been replaced since it was imported, as during a deploy.
    tree = _trees_by_code("".join(linecache.getlines(code.co_filename))).get(code)
    if not (tree and (found := _definition_in(tree, code))):
        raise Obstacle("has no source that matches the loaded code")
    return found


@lru_cache(maxsize=64)
def _trees_by_code(source: str) -> dict[CodeType, ast.Module]:
    try:
        tree = ast.parse(source)
        return dict.fromkeys(_codes_in(compile(tree, "", "exec", dont_inherit=True)), tree)
    except (SyntaxError, ValueError):
        return {}


@lru_cache(maxsize=256)
def _definition_in(tree: ast.Module, code: CodeType) -> Definition | None:
    found, start = None, (code.co_name, code.co_firstlineno)
    end = max((line or 0, column or 0) for _, line, _, column in code.co_positions())
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name, decorator_list=decorators):
                if (name, decorators[0].lineno if decorators else node.lineno) == start:
                    return node
            case ast.Lambda(body=body) if ("<lambda>", node.lineno) == start:
                # Lambdas on one line differ in their end. Of nested ones, the innermost comes last.
                if (body.end_lineno, body.end_col_offset) == end:
                    found = node
    return found


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _is_helper(value: object) -> bool:
    return type(value) is FunctionType and not is_of_a_library(value)


def _only_calls(function: FunctionType, name: str) -> bool:
    """Tell whether a function is known to do nothing with a name but call it."""
    try:
        nodes = list(ast.walk(definition_of(function)))
    except Obstacle:
        return False
    called = {node.func for node in nodes if isinstance(node, ast.Call)}
    return all(node in called for node in nodes if isinstance(node, ast.Name) and node.id == name)


class _Globals(dict[str, object]):
    """The globals of a copy. Those that it does not hold are read from the module."""

    def __init__(self, module: Mapping[str, object], own: Mapping[str, object]) -> None:
        super().__init__({name: value for name, value in module.items() if name[:2] == "__"}, **own)
        self._module = module

    def __missing__(self, name: str) -> object:
        return self._module[name]


class Copies:
    """Copies of functions in which reverse() is a QuickReverse. Nothing global is patched."""

    def __init__(self) -> None:
        self.quick = QuickReverse()
        self._copies: dict[FunctionType, FunctionType] = {}
        self._urls = SimpleNamespace(**vars(urls))
        self._urls.reverse = self.quick.reverse
        self._urls.reverse_lazy = MethodType(_LAZY_REVERSE, self.quick)
        self._urls.get_script_prefix = self.quick.get_script_prefix

    def of(self, function: Any) -> Any:
        """Copy a function or a bound method. One that needs no copy is returned as it is."""
        if type(function) is MethodType:
            return MethodType(self.of(function.__func__), function.__self__)
        if type(function) is not FunctionType or is_reverse_patched():
            return function
        if function not in self._copies:
            self._copies[function] = function  # in case it calls itself
            self._copies[function] = self._copy(function)
        return self._copies[function]

    def of_location(self, location: Any) -> Any:
        """Copy a section's location(), for model instances. Django's own only passes them on."""
        if not (is_djangos_own(location) and location.__name__ == "location"):
            return self.of(location)
        copy_for: Callable[[type], Method] = cache(
            lambda kind: self.of(getattr(kind, "get_absolute_url", None))
        )

        def absolute_url(item: Any) -> object:
            method = item.get_absolute_url
            is_its_own = (
                type(method) is MethodType
                and method.__self__ is item
                and method.__func__ is getattr(type(item), "get_absolute_url", None)
            )
            return copy_for(type(item))(item) if is_its_own else method()

        return absolute_url

    def _copy(self, function: FunctionType) -> FunctionType:
        codes, module = list(_codes_in(function.__code__)), function.__globals__
        names = {name for code in codes for name in code.co_names}
        visible = {name: module.get(name, getattr(builtins, name, None)) for name in names}
        own = {
            name: self._stand_in(value)
            for name, value in visible.items()
            if type(value) is ModuleType or callable(value)
        }
        for name, value in visible.items():
            # A copy would not do for a view that is reversed, or a function with attributes.
            if _is_helper(value) and own[name] is not value and not _only_calls(function, name):
                own[name] = value
        if "django.urls" not in names and all(own[name] is visible[name] for name in own):
            return function
        steps = (step.opname for code in codes for step in dis.get_instructions(code))
        if "globals" in names or not {"STORE_GLOBAL", "DELETE_GLOBAL"}.isdisjoint(steps):
            return function  # what it stored would not reach its module
        own["__builtins__"] = vars(builtins) | {"__import__": _remembering_import(self._urls)}
        arguments = function.__name__, function.__defaults__, function.__closure__
        copy = FunctionType(function.__code__, _Globals(module, own), *arguments)
        copy.__kwdefaults__ = function.__kwdefaults__
        return copy

    def _stand_in(self, value: Any) -> object:
        if value is urls:
            return self._urls
        for name in ("reverse", "reverse_lazy", "get_script_prefix"):
            if value is getattr(urls.base, name):
                return getattr(self._urls, name)
        return self.of(value) if _is_helper(value) else value


def _remembering_import(quick_urls: object) -> Callable[..., object]:
    """Make a copy's __import__. Python's would take as long for each row as its URL does."""
    known: dict[object, object] = {}

    def run(name: str, module: Any, scope: Any, names: Any, level: int) -> object:
        # C code, such as strftime(), imports through this too, and gives the names as a list.
        if found := known.get(key := (name, tuple(names or ()), level)):
            return found
        is_urls = name == "django.urls" and names and not level
        known[key] = quick_urls if is_urls else __import__(name, module, scope, names, level)
        return known[key]

    return run
