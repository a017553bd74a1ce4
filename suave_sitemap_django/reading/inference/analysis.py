"""The closed list: makes a formula of a method's syntax tree, or raises Doubt."""

import ast
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, MethodType, ModuleType

from django.contrib.sitemaps import GenericSitemap
from django.urls import base as urls

from .doubt import Doubt
from .formulas import Column, Constant, Formula, Operation, Reverse, Through, behind_keys
from .rows import DETAIL_FIELDS, TEXT_FIELDS, Row, member
from .source import body_of

_DEEPEST_CALL = 8
_OPERATORS = {ast.Add: "+", ast.Mod: "%"}
_GENERIC_LASTMOD = GenericSitemap.lastmod


def location_formula(method: object, row: Row) -> Formula:
    return _of_method(method, row, _Wanted(TEXT_FIELDS))


def detail_formula(method: object, row: Row) -> Formula:
    """A field or a constant, which may lie behind foreign keys."""
    wanted = _Wanted(DETAIL_FIELDS)
    if isinstance(method, MethodType) and method.__func__ is _GENERIC_LASTMOD:
        name = getattr(method.__self__, "date_field", None)
        formula = Constant(None) if name is None else _attribute(row, name, wanted)
    else:
        formula = _of_method(method, row, wanted)
    if not isinstance(behind_keys(formula), Column | Constant):
        raise Doubt("returns neither a field nor a constant")
    return formula


@dataclass(frozen=True)
class _Wanted:
    fields: tuple[type, ...]
    """The kinds of field that may stand here."""
    depth: int = 0


def _of_method(method: object, row: Row, wanted: _Wanted) -> Formula:
    if isinstance(method, MethodType):
        return _of_function(method.__func__, [None, row], wanted)
    return _of_function(method, [row], wanted)


def _of_function(function: object, arguments: Sequence[Row | None], wanted: _Wanted) -> Formula:
    """An argument that is None, which the section itself is, must stay unused."""
    if type(function) is not FunctionType:
        raise Doubt("is no ordinary function")
    code = function.__code__
    fewest = code.co_argcount - len(function.__defaults__ or ())
    if not fewest <= len(arguments) <= code.co_argcount or code.co_kwonlyargcount:
        raise Doubt("takes other arguments")
    if wanted.depth > _DEEPEST_CALL:
        raise Doubt("is nested too deeply")
    body = body_of(function)
    names: dict[str, object] = dict.fromkeys(code.co_varnames)
    names.update(zip(code.co_varnames, arguments, strict=False))
    for alias, (module, name) in body.imports.items():
        names[alias] = _of_module(sys.modules.get(module), name)
        if not _is_reverse(names[alias]):
            raise Doubt(f"imports {name}")
    return _Scope(function, names).formula(body.returned, replace(wanted, depth=wanted.depth + 1))


def _of_module(module: object, name: str) -> object:
    return vars(module).get(name) if type(module) is ModuleType else None


def _is_reverse(function: object) -> bool:
    # A project may have put a wrapper in Django's module, which then has other globals.
    is_djangos = getattr(urls.reverse, "__globals__", None) is vars(urls)
    return is_djangos and (function is urls.reverse or function is urls.reverse_lazy)


def _attribute(row: Row, name: str, wanted: _Wanted) -> Formula:
    if field := row.field(name):
        row.check_values(field, wanted.fields)
        return Column(row.path_to(field))
    found = member(row.model, name)
    if type(found) is not property:
        raise Doubt(f"reads {name}, which is neither a field's value nor a property")
    return _of_member(row, name, found.fget, wanted)


def _of_member(row: Row, name: str, function: object, wanted: _Wanted) -> Formula:
    try:
        return _of_function(function, [row], wanted)
    except Doubt as doubt:
        raise Doubt(f"uses {row.model.__name__}.{name}, which {doubt}") from None


def _refusal(node: ast.AST) -> Doubt:
    return Doubt(f"has `{ast.unparse(node)[:80]}`")


@dataclass(frozen=True)
class _Scope:
    function: FunctionType
    local_names: Mapping[str, object]

    def formula(self, node: ast.expr, wanted: _Wanted) -> Formula:
        match node:
            case ast.Constant(str() | int() | float() | None as value):
                return Constant(value)
            case ast.JoinedStr(pieces):
                return self._f_string(pieces, wanted)
            case ast.BinOp(left, ast.Mod(), ast.Tuple([_, *_] as values)):
                operands = self._text(left, wanted), self._operation("tuple", values, wanted)
                return Operation("%", operands)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return self._operation(_OPERATORS[type(sign)], [left, right], wanted)
            case ast.Call(called, [value], []) if self._named(called) is str:
                return self._operation("str", [value], wanted)
            case ast.Call(called) if _is_reverse(self._named(called)):
                return self._reverse(node, wanted)
            case ast.Call(ast.Attribute(owner, name), [], []):
                return self._on_row(
                    owner, name, lambda row: _of_member(row, name, member(row.model, name), wanted)
                )
            case ast.Attribute(owner, name):
                return self._on_row(owner, name, lambda row: _attribute(row, name, wanted))
        raise _refusal(node)

    def _named(self, node: ast.expr) -> object:
        """What a name, or a module's member, is bound to now. None for anything else."""
        match node:
            case ast.Name(name):
                builtins = getattr(self.function, "__builtins__")  # noqa: B009 - not in typeshed
                scopes = self.local_names, self.function.__globals__, builtins
                return next((scope[name] for scope in scopes if name in scope), None)
            case ast.Attribute(owner, name):
                return _of_module(self._named(owner), name)
        return None

    def _on_row(self, owner: ast.expr, name: str, read: Callable[[Row], Formula]) -> Formula:
        """`owner.name`, where `owner` is the row or a chain of foreign keys from it."""
        if not hasattr(None, name):  # else a NULL key would not raise
            if type(row := self._named(owner)) is Row:
                return read(row)
            if isinstance(owner, ast.Attribute):
                key = owner.attr
                return self._on_row(owner.value, key, lambda row: _follow(row, key, name, read))
        raise _refusal(ast.Attribute(owner, name))

    def _text(self, node: ast.expr, wanted: _Wanted) -> Formula:
        formula = self.formula(node, replace(wanted, fields=TEXT_FIELDS))
        if isinstance(inner := behind_keys(formula), Reverse) and inner.is_lazy:
            raise Doubt("makes text of reverse_lazy()")  # when it is resolved is up to Django
        return formula

    def _operation(self, operator: str, nodes: Sequence[ast.expr], wanted: _Wanted) -> Operation:
        return Operation(operator, tuple(self._text(node, wanted) for node in nodes))

    def _f_string(self, pieces: Sequence[ast.expr], wanted: _Wanted) -> Formula:
        template, values = "", []
        for piece in pieces:
            match piece:
                case ast.Constant(str(text)):
                    template += text.replace("{", "{{").replace("}", "}}")
                case ast.FormattedValue(value, conversion, None) if conversion in (-1, ord("s")):
                    template += "{}"
                    values.append(value)
                case _:
                    raise _refusal(piece)
        return self._operation("format", [ast.Constant(template), *values], wanted)

    def _reverse(self, call: ast.Call, wanted: _Wanted) -> Formula:
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        keywords: list[str] = []
        values: list[ast.expr] = []
        match [*call.args, *filter(None, [given.pop("viewname", None)])], [*given.items()]:
            case [ast.Constant(str(name))], []:
                pass
            case [ast.Constant(str(name))], [("args", ast.List(values) | ast.Tuple(values))]:
                pass
            case [ast.Constant(str(name))], [("kwargs", ast.Dict(keys, values))]:
                texts = [key.value if isinstance(key, ast.Constant) else None for key in keys]
                keywords = list(dict.fromkeys(text for text in texts if isinstance(text, str)))
                if len(keywords) != len(values):
                    raise _refusal(call)
            case _:
                raise _refusal(call)
        arguments = tuple(self._text(value, wanted) for value in values)
        is_lazy = self._named(call.func) is urls.reverse_lazy
        return Reverse(name, arguments, tuple(keywords), is_lazy)


def _follow(row: Row, key: str, name: str, read: Callable[[Row], Formula]) -> Formula:
    """`row.key.name`."""
    if not (related := row.behind(key)):
        raise Doubt(f"reads {key}.{name}, and {key} is no foreign key")
    field, formula = related.keys[-1], read(related)
    return Through(Column(row.path_to(field)), name, formula) if field.null else formula
