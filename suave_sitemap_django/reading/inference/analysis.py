"""Follows a row through a method's syntax tree, and notes what the method depends on.

The method is not interpreted, so any Python may stand between the uses of the row.
"""

import ast
import builtins
import inspect
import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from datetime import timezone as fixed_timezone
from decimal import Decimal
from enum import Enum
from importlib import import_module
from importlib.util import resolve_name
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, Literal
from urllib import parse
from uuid import UUID

from django import urls
from django.conf import settings
from django.contrib.sitemaps import Sitemap
from django.db.models import ForeignKey, Model
from django.utils import encoding, http, text, timezone, translation

from ...common.pages import guarded
from ...compat.querysets import FIELD_HOOKS, added_names
from ...compat.urlconf import is_reverse_patched, patterns_of
from ...core.values import SitemapImage, SitemapVideo
from ..routes import Arguments, custom_converters
from .functions import Obstacle, definition_of, is_of_a_library, signature_of
from .hooks import IMMUTABLE_FIELDS, MUTATORS, is_set, member, own_hook, owner_of
from .light_rows import CACHED_PROPERTIES, RowUse, function_of

# Their results depend on their arguments, and on what is in the fingerprint anyway.
_REPEATABLE: list[object] = [
    *(abs, all, any, bool, dict, divmod, enumerate, filter, float, format, hex, int, isinstance),
    *(len, list, map, max, min, range, reversed, round, sorted, str, sum, tuple, zip),
    *(date, datetime, timedelta, Decimal, datetime.combine, parse.quote, parse.quote_plus),
    *(parse.urlencode, parse.urljoin, text.slugify, encoding.iri_to_uri, encoding.force_str),
    *(http.urlencode, http.int_to_base36, urls.get_script_prefix, translation.get_language),
    *(timezone.make_aware, SitemapImage, SitemapVideo),
]
# They read the clock or the translations, and change nothing.
_HARMLESS: list[object] = [
    *(timezone.now, timezone.localtime, timezone.localdate, date.today, datetime.now),
    *(datetime.today, translation.gettext, translation.pgettext),
]
_CLOCK_AND_LABEL = {"now", "today", "utcnow", "label"}  # that of a choice is translated
_SEE_ALL_VARIABLES = (locals, vars, eval, exec)
_CONSTANTS = (
    *(str, bytes, bool, int, float, Decimal, UUID, type(None)),
    *(date, datetime, time, timedelta, fixed_timezone),
)
_CONTAINERS = (list, dict, set, tuple, frozenset)
# Any other attribute of a computed value is the project's, and cannot be followed.
_DATA_ATTRIBUTES = {"name", "url", "value", "week"}.union(
    name for kind in (*_CONSTANTS, *_CONTAINERS) for name in dir(kind) if name[0] != "_"
)
_PLAIN_LOOKUP = (object, type, tuple, ModuleType, SimpleNamespace)
_DEEPEST_CALL = 8
_MISSING = object()
"""Stands for an object that cannot be had without running code."""


@dataclass(frozen=True)
class Known:
    """An object that exists already: a literal, a global, the section or one of its members."""

    value: Any


@dataclass(frozen=True)
class FieldRead:
    path: str
    """The attributes that lead to it from the row, such as "category.slug"."""


@dataclass(frozen=True)
class ReverseCall:
    """A call of reverse() with fields and constants."""

    view: Hashable
    arguments: Arguments
    values: Sequence[FieldRead | Known]


@dataclass(frozen=True)
class _Super:
    kind: type
    instance: "Value"


@dataclass(frozen=True)
class _Relation:
    """A to-many relation of a row, on the way to the rows of its all()."""

    rows: RowUse
    step: Literal["manager", "all", "all()"]


class _File:
    """The value of a file field."""


Value = RowUse | Known | FieldRead | ReverseCall | _Super | _Relation | _File | None
"""What an expression gives. None is any data that was computed from those."""
Given = Sequence[Value]
Named = Mapping[str, Value]


@dataclass
class Analysis:
    """What a section's methods depend on, besides their row."""

    facts: list[object] = field(default_factory=list)
    """Their code, and the constants that they read."""
    views: dict[Hashable, None] = field(default_factory=dict)
    """What they reverse."""
    unknown_code: str = ""
    """The first thing that they use and that may do anything, such as activate a language."""
    unrepeatable: str = ""
    """The first thing that may give another result for the same row."""
    bound_methods: dict[str, MethodType] = field(default_factory=dict)
    """Those that they call on objects other than the row, by name."""
    reads_a_container: bool = False
    """Whether they read what may be a list, a dict or a set that exists already."""
    cached_property: str = ""
    """One that they read on a row."""
    skips_a_related_row: bool = False
    """Whether they read a constant through a foreign key, which raises if there is no such row."""
    changes_a_container: bool = False
    reads_a_setting: bool = False
    """Whether they read Django's settings, or a value that only this instance of a class has."""
    risk: str = ""
    """What is safe on light rows only while they run no unknown code."""

    def call(self, function: Any, given: Given, named: Named, depth: int = 0) -> Value:
        """Analyze a call. Return what it gives, if the function is one return statement."""
        if type(function) is MethodType:
            owner = function.__self__
            given = [owner if type(owner) is RowUse else Known(owner), *given]
            function = function.__func__
        if depth > _DEEPEST_CALL:
            raise Obstacle("is nested too deeply")
        definition = definition_of(function)
        self.facts.append([function.__globals__.get("__name__"), ast.dump(definition, False, True)])
        return _Function(self, function, depth).run(given, named)

    def finish(self) -> None:
        """Draw the conclusions that need all the methods."""
        if self.reads_a_container and self.changes_a_container:
            self.note_unknown("a list or a dict that it may change")
        if self.unknown_code and self.risk:
            raise Obstacle(self.risk)

    def note_unknown(self, what: str) -> None:
        self.unknown_code = self.unknown_code or what
        self.note_unrepeatable(what)

    def note_unrepeatable(self, what: str) -> None:
        self.unrepeatable = self.unrepeatable or what

    def note(self, value: object, what: str) -> None:
        """Record the use of an object as data."""
        is_error = type(value) is type and issubclass(value, BaseException)
        if is_error or _is_among(value, _REPEATABLE) or self.is_constant(value):
            self.facts.append(_described(value))
        elif _is_among(value, _HARMLESS):
            self.note_unrepeatable(what)
        else:
            self.note_unknown(what)

    def is_constant(self, value: Any) -> bool:
        # By its type, since isinstance() would evaluate a lazy object.
        if type(value) in (list, dict, set):
            self.reads_a_container = True
        elif type(value) not in _CONTAINERS:
            return type(value) in _CONSTANTS or (
                _is_plain_enum(type(value)) and self.is_constant(value.value)
            )
        return all(map(self.is_constant, value.items() if type(value) is dict else value))

    def note_call(
        self, function: object, given: Given, named: Named, what: str, depth: int
    ) -> None:
        """Record a call that gets no row. What cannot be followed counts as unknown code."""
        is_own = type(getattr(function, "__func__", function)) is FunctionType
        if not is_own or is_of_a_library(function):
            self.note(function, what)
        elif not self.unknown_code:
            try:
                self.call(function, given, named, depth)
            except Obstacle:
                self.note_unknown(what)

    def routes(self) -> list[object]:
        """Describe the patterns of all that is reversed, in the active language."""
        described: list[object] = []
        for view in self.views:
            for pattern in patterns_of(view):
                defaults = {k: self.is_constant(v) and v for k, v in pattern.defaults.items()}
                described += [pattern.template, pattern.names, pattern.regex, _described(defaults)]
        return described

    def add_view(self, view: Hashable) -> None:
        """Record that a route is reversed, and follow its custom converters."""
        if is_reverse_patched():
            self.note_unknown("a reverse() that has been patched")
        self.views[view] = None
        self.facts.append(_described(view))
        for pattern in patterns_of(view):
            for name, to_url in custom_converters(pattern).items():
                self.note_call(to_url, [None], {}, f"the converter of <{name}>", 0)


def _described(value: Any) -> object:
    """Describe a constant or a function, in the same way in every process."""
    if type(value) in _CONTAINERS:
        parts = list(map(_described, value.items() if type(value) is dict else value))
        is_unordered = type(value) in (set, frozenset)
        return [type(value).__name__, sorted(parts, key=repr) if is_unordered else parts]
    if isinstance(value, Enum):  # the repr() of a choice leaves its value out
        return [repr(value), str(value), _described(value.value)]
    return getattr(value, "__qualname__", None) or repr(value)


def _is_plain_enum(kind: type) -> bool:
    """Tell whether it is an Enum whose operators and usual attributes run no project code."""
    return issubclass(kind, Enum) and not any(
        type(each) is property or (type(each) is FunctionType and not is_of_a_library(each))
        for base in kind.__mro__
        for name, each in vars(base).items()
        if name in _DATA_ATTRIBUTES or name.startswith("__")
    )


def _is_among(value: object, known: Sequence[object]) -> bool:
    is_built_in = type(value) is type(len)  # such a method is made anew each time
    return any(value is each or (is_built_in and value == each) for each in known)


def _quoted(node: ast.AST) -> str:
    return f"`{ast.unparse(node)[:80]}`"


class _Function:
    """One call of one function. A name that is bound only once stands for its value."""

    def __init__(self, analysis: Analysis, function: FunctionType, depth: int) -> None:
        self._analysis = analysis
        self._function = function
        self._depth = depth
        self._definition = definition_of(function)
        inner = (node for node in ast.walk(self._definition) if node is not self._definition)
        self._bindings = Counter(filter(None, map(_bound_name, inner)))
        self._locals: dict[str, Value] = {}
        self._first: Value = None
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        self._outer = {name: cell.cell_contents for name, cell in cells}

    def run(self, given: Given, named: Named) -> Value:
        signature = signature_of(self._function, follow_wrapped=False)
        try:
            bound = signature.bind(*given, **named).arguments
        except TypeError:
            raise Obstacle("takes other arguments") from None
        self._first = given[0] if given else None
        for name, parameter in signature.parameters.items():
            value = bound.get(name, Known(parameter.default))
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                packed = bound.get(name, ())
                for each in packed.values() if isinstance(packed, dict) else packed:
                    self._as_data(each, ast.Name(f"*{name}"))
                value = None
            self._bind(name, value, ast.Name(name))
        body = self._definition.body
        *before, last = body if isinstance(body, list) else [ast.Return(body)]
        for statement in before:
            self._value(statement)
        if not (isinstance(last, ast.Return) and last.value):
            return self._value(last)
        result = self._data(last.value)
        # A row behind a foreign key may be None, and the call then raises whatever it returns.
        for each in [*given, *named.values()]:
            if not (isinstance(each, Known) or (isinstance(each, RowUse) and not each.keys)):
                return None
        return result if all(map(_has_no_effect, before)) else None

    def _bind(self, name: str, value: Value, node: ast.AST) -> None:
        # A loop may have read the name already.
        if self._bindings[name] > 1 or name in self._locals:
            self._as_data(value, node)
            value = None
        self._locals[name] = value

    def _data(self, node: ast.AST, around: ast.AST | None = None) -> Value:
        """Visit a node that must not give a row. `around` is what an Obstacle quotes."""
        return self._as_data(self._value(node), around or node)

    def _as_data(self, value: Value, node: ast.AST) -> Value:
        """Record that a value is used in a way that is not followed."""
        if _holds_a_row(value) or _is_among(_known(value), _SEE_ALL_VARIABLES):
            raise Obstacle(f"hands the row on, in {_quoted(node)}")
        if isinstance(value, _File):  # it has its name and its URL, but no instance
            self._analysis.risk = f"its methods hand a file on, in {_quoted(node)}"
        if isinstance(value, Known):
            self._analysis.note(value.value, _quoted(node))
        return value

    def _test(self, node: ast.expr) -> None:
        """Visit a condition, in which a row, a file or a relation counts only as true or false."""
        if isinstance(node, ast.BoolOp):
            for each in node.values:
                self._test(each)
            return
        match self._value(node):
            case RowUse(model=model) if not own_hook(model, ("__bool__", "__len__")):
                pass
            case _File() | _Relation(step="all()"):
                pass
            case value:
                self._as_data(value, node)

    def _loop(self, target: ast.expr, over: ast.expr) -> None:
        match target, self._value(over):
            case ast.Name(name), _Relation(rows, "all()"):
                self._bind(name, rows, over)
            case _, value:
                self._as_data(value, over)
                self._data(target)

    def _value(self, node: ast.AST) -> Value:
        """Visit a node, and return what it gives."""
        analysis = self._analysis
        match node:
            case ast.Constant(value):
                return Known(value)
            case ast.Name(name, ast.Load()):
                return self._named(name)
            case ast.Attribute(owner, name, ast.Load()):
                return self._attribute(self._value(owner), name, node)
            case ast.Call():
                return self._call(node)
            case ast.Assign([ast.Name(name)], value):
                self._bind(name, self._value(value), node)
            case ast.Attribute(owner):
                if isinstance(self._value(owner), RowUse | _Relation | _File):
                    raise Obstacle(f"changes the row, at {_quoted(node)}")
                analysis.note_unknown(f"{_quoted(node)}, which it sets")
            case ast.If(test) | ast.IfExp(test) | ast.While(test) | ast.UnaryOp(ast.Not(), test):
                self._test(test)
                for child in ast.iter_child_nodes(node):
                    if child is not test:
                        self._data(child, node)
            case ast.For(target, over, body, otherwise):
                self._loop(target, over)
                for statement in [*body, *otherwise]:
                    self._data(statement)
            case ast.comprehension(target, over, conditions):
                self._loop(target, over)
                for condition in conditions:
                    self._test(condition)
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                if not isinstance(compared := self._value(left), RowUse):
                    self._as_data(compared, node)
            case ast.ImportFrom(module, names, level):
                package = self._function.__globals__.get("__package__")
                path = resolve_name("." * level + (module or ""), package)
                if node in getattr(self._definition, "body", ()):  # so the first call imports it
                    guarded(import_module, path)
                found = sys.modules.get(path)
                for alias in names:
                    imported = getattr(found, "__dict__", {}).get(alias.name, _MISSING)
                    self._bind(alias.asname or alias.name, Known(imported), node)
            case ast.Global() | ast.Nonlocal() | ast.ClassDef():
                raise Obstacle(f"has {_quoted(node)}")
            case _:
                if isinstance(node, ast.Import):
                    analysis.note_unknown(_quoted(node))
                if type(node) is ast.AugAssign or (type(node) is ast.Subscript and is_set(node)):
                    analysis.changes_a_container = True
                # A comprehension's loops stand last, and come first.
                children = ast.iter_child_nodes(node)
                for child in sorted(children, key=lambda each: type(each) is not ast.comprehension):
                    self._data(child, node if isinstance(node, ast.expr) else None)
        return None

    def _named(self, name: str) -> Value:
        code, module = self._function.__code__, self._function.__globals__
        if name not in self._bindings:
            scopes = self._outer, module, vars(builtins)
            return Known(next((scope[name] for scope in scopes if name in scope), _MISSING))
        is_local = name in code.co_varnames or name in code.co_cellvars
        if not is_local and (name in module or name in self._outer):
            self._analysis.note_unknown(f"`{name}`")  # a comprehension's variable, or the global
        return self._locals.setdefault(name, None)

    def _attribute(self, owner: Value, name: str, node: ast.AST, may_lack: bool = False) -> Value:
        if isinstance(owner, RowUse):
            return self._of_row(owner, name, node, may_lack)
        if isinstance(owner, _Relation) and (owner.step, name) == ("manager", "all"):
            return _Relation(owner.rows, "all")
        if isinstance(owner, _File) and name in ("name", "url"):
            return None
        if isinstance(owner, _Super):
            instance: Any = getattr(owner.instance, "value", owner.instance)
            order = (instance.model if type(instance) is RowUse else type(instance)).__mro__
            later = order[order.index(owner.kind) + 1 :]
            found = next((vars(base)[name] for base in later if name in vars(base)), None)
            if type(found) is not FunctionType:
                raise Obstacle(f"has {_quoted(node)}")
            return Known(MethodType(found, instance))
        if isinstance(owner, Known) and not self._analysis.is_constant(owner.value):
            return self._of_object(owner.value, name, node, may_lack)
        self._as_data(owner, node)
        if name in MUTATORS:
            self._analysis.changes_a_container = True
        if name in _CLOCK_AND_LABEL:
            self._analysis.note_unrepeatable(_quoted(node))
        elif name not in _DATA_ATTRIBUTES:
            self._analysis.note_unknown(_quoted(node))
        return None

    def _of_row(self, row: RowUse, name: str, node: ast.AST, may_lack: bool) -> Value:
        if column := row.add_column(name):
            while isinstance(column, ForeignKey):
                column = column.target_field
            if own_hook(type(column), FIELD_HOOKS):
                self._analysis.note_unknown(f"{_quoted(node)}, whose field converts its values")
            if name in row.files:
                return _File()
            if not isinstance(column, IMMUTABLE_FIELDS):
                self._note_container(row, node)
            return FieldRead(".".join([*row.path, name]))
        if related := row.follow(name):
            return related
        if rows := row.follow_many(name):
            return _Relation(rows, "manager")
        if name == "__class__":
            return self._constant_of(row, row.model)
        found, title = member(row.model, name), f"{row.model.__name__}.{name}"
        if not owner_of(row.model, name):
            may_have = hasattr((), name) or name in added_names(row.items) or name.startswith("_")
            if may_lack and not may_have:
                row.absent.add(name)
                return None
        elif name.startswith("__"):
            pass
        elif type(found) is FunctionType:
            row.members[name] = found
            return Known(MethodType(found, row))
        elif type(found) in (property, *CACHED_PROPERTIES):
            row.members[name] = found
            if type(found) is not property:
                self._analysis.cached_property = _quoted(node)
                self._note_container(row, node)
            return self._follow(function_of(found), [row], {}, title)
        elif type(found) in (classmethod, staticmethod) or not hasattr(type(found), "__get__"):
            # It is looked up each time, since a method may fill a cache on the class.
            row.members[name] = property(lambda _: getattr(row.model, name))
            return self._constant_of(row, getattr(row.model, name))
        raise Obstacle(f"reads {name}, which is no column, relation or method")

    def _note_container(self, row: RowUse, node: ast.AST) -> None:
        self._analysis.reads_a_container = True
        if row.path:  # all the light rows that point at a related row share its values
            self._analysis.risk = f"its methods may change {_quoted(node)}"

    def _constant_of(self, row: RowUse, value: object) -> Known:
        self._analysis.skips_a_related_row |= bool(row.keys)
        return Known(value)

    def _of_object(self, owner: Any, name: str, node: ast.AST, may_lack: bool) -> Value:
        """Read an attribute without running the project's code."""
        is_of_the_section = issubclass(type(owner), Sitemap) and name in vars(owner)
        self._analysis.reads_a_setting |= owner is settings or is_of_the_section
        if owner is settings or issubclass(type(owner), type(Enum)):
            found = getattr(owner, name, _MISSING)
            return None if found is _MISSING and may_lack else Known(found)
        if owner is _MISSING or owner_of(type(owner), "__getattribute__") not in _PLAIN_LOOKUP:
            return Known(_MISSING)  # a thread's local data, say
        found = inspect.getattr_static(owner, name, _MISSING)
        is_class = issubclass(type(owner), type)
        if found is _MISSING and may_lack:
            is_absent = inspect.getattr_static(owner, "__getattr__", None) is None
            return None if is_absent else Known(_MISSING)
        if type(found) is property and not is_class:
            self._analysis.note_call(found.fget, [Known(owner)], {}, _quoted(node), self._depth + 1)
            return None
        is_method = inspect.isroutine(found) and type(found).__module__ == "builtins"
        if is_method or (is_class and name == "__name__"):
            found = getattr(owner, name)
            if type(found) is MethodType and found.__self__ is owner:
                self._analysis.bound_methods[name] = found
        elif hasattr(type(found), "__get__"):
            found = _MISSING
        return Known(found)

    def _call(self, node: ast.Call) -> Value:
        callee = self._value(node.func)
        function = _known(callee)
        if function is urls.base.reverse or function is urls.base.reverse_lazy:
            return self._reverse(node)
        has_arguments = node.args or node.keywords
        if isinstance(callee, _Relation) and callee.step == "all" and not has_arguments:
            return _Relation(callee.rows, "all()")
        given = list(map(self._value, node.args))
        named = {each.arg or "**": self._value(each.value) for each in node.keywords}
        match given:
            case [] if function is super:
                return _Super(self._outer["__class__"], self._first)
            case [Known(kind), instance] if function is super:
                return _Super(kind, instance)
            case [RowUse(model=model), Known(kind)] if function is isinstance and _is_model(kind):
                self._analysis.facts.append(issubclass(model, kind))
                return None
            case [owner, Known(str(name)), *default] if _is_among(function, (getattr, hasattr)):
                if not isinstance(node.args[1], ast.Constant):
                    self._analysis.risk = "getattr() gets a name that may change"
                for each in given[1:]:
                    self._as_data(each, node)
                may_lack = bool(default) or function is hasattr
                found = self._attribute(owner, name, node, may_lack)
                if not may_lack:
                    return found
                self._analysis.facts.append(found is None)
                if function is getattr or not isinstance(owner, RowUse):
                    self._as_data(found, node)
                return None
        values = [*given, *named.values()]
        for file in (each for each in values if isinstance(each, _File)):
            self._as_data(file, node)
        is_unpacked = "**" in named or any(isinstance(each, ast.Starred) for each in node.args)
        is_python = type(function) in (FunctionType, MethodType) and not is_unpacked
        # Of Django's functions only methods are followed, such as Sitemap.location().
        may_follow = is_python and ("." in function.__qualname__ or not is_of_a_library(function))
        if may_follow and any(map(_holds_a_row, [callee, *values])):
            return self._follow(function, given, named, function.__qualname__)
        if is_python and not is_of_a_library(function):
            self._analysis.note_call(function, given, named, _quoted(node.func), self._depth + 1)
            return None
        self._as_data(callee, node.func)
        for each in values:
            self._as_data(each, node)
        return None

    def _follow(self, function: object, given: Given, named: Named, title: str) -> Value:
        try:
            return self._analysis.call(function, given, named, self._depth + 1)
        except Obstacle as obstacle:
            if str(obstacle).startswith(f"uses {title},"):
                raise
            raise Obstacle(f"uses {title}, which {obstacle}") from None

    def _reverse(self, node: ast.Call) -> Value:
        given = dict(zip(["viewname", "urlconf", "args", "kwargs"], node.args, strict=False))
        given |= {each.arg or "**": each.value for each in node.keywords}
        view = self._value(given.pop("viewname", ast.Constant(None)))
        if type(_known(view)) in (str, FunctionType):
            self._analysis.add_view(_known(view))
        else:
            self._as_data(view, node)
            self._analysis.note_unrepeatable("a route whose name it computes")
        if given.keys() & {"urlconf", "current_app", "**"} or len(node.args) > 4:
            self._analysis.note_unrepeatable(_quoted(node))
        arguments: Arguments | None = None
        nodes: Sequence[ast.expr] = [*given.values(), *node.args[4:]]
        match list(given.items()):
            case []:
                arguments = 0
            case [("args", ast.List(nodes) | ast.Tuple(nodes))]:
                arguments = len(nodes)
            case [("kwargs", ast.Dict(keys, values))] if all(type(k) is ast.Constant for k in keys):
                nodes, arguments = values, tuple(getattr(key, "value") for key in keys) or 0  # noqa: B009
        found = [self._data(each, node) for each in nodes]
        exact = [each for each in found if isinstance(each, FieldRead | Known)]
        if arguments is None or len(exact) < len(found) or type(_known(view)) is not str:
            return None
        return ReverseCall(_known(view), arguments, exact)


def _known(value: Value) -> Any:
    return value.value if isinstance(value, Known) else _MISSING


def _holds_a_row(value: Value) -> bool:
    if type(method := _known(value)) is MethodType:
        return type(method.__self__) is RowUse
    return isinstance(value, RowUse | _Super | _Relation)


def _is_model(kind: object) -> bool:
    return issubclass(type(kind), type) and issubclass(kind, Model)  # type: ignore[arg-type]


def _bound_name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return node.id if is_set(node) else None
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    return getattr(node, "name", None) or getattr(node, "rest", None)


def _has_no_effect(statement: ast.AST) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.ImportFrom)
