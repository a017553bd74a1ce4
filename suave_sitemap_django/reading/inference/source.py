"""The one expression that a function returns, from source that is proved to be the loaded code."""

import ast
import linecache
import symtable
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType

from .doubt import Doubt

Definition = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True)
class Body:
    returned: ast.expr
    imports: Mapping[str, tuple[str, str]]
    """The module and the member behind each name that the function imports itself."""


def body_of(function: FunctionType) -> Body:
    code = function.__code__
    if code.co_freevars:
        raise Doubt("uses super() or a variable of an enclosing function")
    found = _body_or_doubt(code, code.co_filename)
    if isinstance(found, str):
        raise Doubt(found)
    return found


@lru_cache(maxsize=4096)
def _body_or_doubt(code: CodeType, filename: str) -> Body | str:
    try:
        return _body(_definition(code, filename))
    except Doubt as doubt:
        return str(doubt)


def _body(definition: Definition) -> Body:
    if isinstance(definition, ast.Lambda):
        return Body(definition.body, {})
    if any(ast.unparse(each) != "property" for each in definition.decorator_list):
        raise Doubt("has a decorator")
    has_docstring = ast.get_docstring(definition) is not None
    match definition.body[has_docstring:]:
        case [ast.Return(ast.expr() as returned)]:
            return Body(returned, {})
        case [ast.ImportFrom(str(module), names, 0), ast.Return(ast.expr() as returned)]:
            return Body(returned, {each.asname or each.name: (module, each.name) for each in names})
    raise Doubt("is more than one return statement")


@dataclass(frozen=True)
class _File:
    definitions: Mapping[int, list[Definition]]
    """By their first line."""
    imports: list[ast.stmt]
    """One for each global that is imported, since a call through such a name compiles otherwise."""


def _definition(code: CodeType, filename: str) -> Definition:
    # The file may have been replaced since it was imported, as during a deploy.
    if text := "".join(linecache.getlines(filename)):
        file = _parsed(text)
        for definition in file.definitions.get(code.co_firstlineno, ()):
            if _compiles_to(code, definition, file):
                return definition
    raise Doubt("has no source that matches the loaded code")


@lru_cache(maxsize=8)
def _parsed(text: str) -> _File:
    try:
        tree, names = ast.parse(text), symtable.symtable(text, "", "exec").get_symbols()
    except (SyntaxError, ValueError):
        return _File({}, [])
    definitions = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            first = [*getattr(node, "decorator_list", ()), node][0]
            definitions[first.lineno].append(node)
    imported = [name.get_name() for name in names if name.is_imported()]
    return _File(definitions, ast.parse("".join(f"import {name}\n" for name in imported)).body)


def _compiles_to(code: CodeType, definition: Definition, file: _File) -> bool:
    statement = ast.Expr(definition) if isinstance(definition, ast.Lambda) else definition
    module = ast.Module([*file.imports, ast.copy_location(statement, definition)], [])
    try:
        compiled = compile(module, "", "exec", dont_inherit=True)
    except SyntaxError:  # it needs its surroundings
        return False
    # Any others are those of its defaults and annotations.
    own = [each for each in compiled.co_consts if isinstance(each, CodeType)][-1]
    return _behaviour(own) == _behaviour(code)


def _behaviour(code: CodeType) -> list[object]:
    # By repr(), since 1 == 1.0 == True.
    constants = [_behaviour(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code, constants, code.co_names, code.co_varnames, code.co_argcount]
