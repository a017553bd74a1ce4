"""Finds out what the project's code changes: in an instance as it is made, or in its section."""

import ast
from collections.abc import Collection, Iterator
from types import FunctionType, MethodType
from typing import Any

from django.db import models
from django.db.models import Model

from ...compat import querysets
from .functions import Obstacle, definition_of, is_of_a_library, module_of

# They only remember values, under names of their own.
_MODEL_UTILS = "model_utils.tracker"
_HARMLESS = (_MODEL_UTILS, "imagekit.specs.sourcegroups")
_ORM = ("django.db.models.", "django.contrib.gis.db.")
IMMUTABLE_FIELDS = (
    *(models.CharField, models.TextField, models.IntegerField, models.BooleanField),
    *(models.DateField, models.DecimalField, models.FloatField, models.UUIDField),
    *(models.TimeField, models.DurationField, models.GenericIPAddressField),
)
MUTATORS = {"append", "extend", "insert", "pop", "popitem", "remove", "clear", "add", "discard"}
MUTATORS |= {"update", "setdefault", "sort", "reverse", "appendleft", "popleft"}
_DEEPEST_CALL = 5


def owner_of(kind: type, name: str) -> type | None:
    return next((base for base in kind.__mro__ if name in vars(base)), None)


def member(kind: type, name: str) -> Any:
    """Return what the class holds under a name, without calling a descriptor."""
    owner = owner_of(kind, name)
    found: Any = vars(owner)[name] if owner else None
    while type(found).__module__ == _MODEL_UTILS and "descriptor" in vars(found):
        found = found.descriptor
    return found


def own_hook(kind: type, names: Collection[str]) -> str | None:
    """Name the first of these members that comes neither from Django's ORM nor from `object`."""
    for name in names:
        owner = owner_of(kind, name)
        is_own = owner and owner is not object and not owner.__module__.startswith(_ORM)
        if is_own and _unwrapped(member(kind, name)) is not getattr(Model, name, None):
            return name
    return None


def check_hooks(
    model: type[Model], used: Collection[str], may_defer: bool, trusted: tuple[str, ...] = ()
) -> None:
    """Raise an Obstacle if making an instance may change one of the attributes that are used.

    The hooks of the `trusted` packages are known not to.
    """
    always = ("__new__", "__getattr__", "__getattribute__", "__setattr__")
    if name := own_hook(model, [*always, "refresh_from_db"] if may_defer else always):
        raise Obstacle(f"{model.__name__} has its own {name}()")
    for title, hook, at in _hooks(model):
        if module_of(hook).partition(".")[0] in trusted:
            continue
        try:
            if changed := sorted(_changes(hook, at, model, 0) & {*used}):
                raise Obstacle(f"may change {changed[0]}")
        except Obstacle as obstacle:
            raise Obstacle(f"{title} {obstacle}") from None


def _unwrapped(function: Any) -> Any:
    while module_of(function) == _MODEL_UTILS and hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    return function


def _hooks(model: type[Model]) -> Iterator[tuple[str, object, int | str | None]]:
    """Yield the code that runs while an instance is made, with where it gets the instance.

    That is an argument's position or name; None for from_db(), which makes it.
    """
    for base in model.__mro__:
        for name, at in [("__init__", 0), ("from_db", None)]:
            hook = _unwrapped(vars(base).get(name))
            if hook and base not in (Model, object) and hook is not Model.__init__:
                yield f"{base.__name__}.{name}()", getattr(hook, "__func__", hook), at
    for field in model._meta.concrete_fields:
        descriptor = type(member(model, field.attname))
        if own_hook(descriptor, ["__set__"]):
            title = f"the descriptor of {model.__name__}.{field.name}"
            yield title, member(descriptor, "__set__"), 1
    for receiver in querysets.post_init_receivers(model):
        if module_of(receiver) not in _HARMLESS:
            name = f"{module_of(receiver)}.{getattr(receiver, '__qualname__', '')}"
            yield f"the post_init receiver {name}", receiver, "instance"


def _changes(hook: Any, at: int | str | None, model: type[Model], depth: int) -> set[str]:
    """Name the attributes of the instance that a hook may change."""
    if type(hook) is MethodType:
        if hook.__func__ is models.ImageField.update_dimension_fields:
            return {getattr(hook.__self__, f"{side}_field") for side in ("width", "height")}
        hook = hook.__func__
    definition = definition_of(hook)
    arguments = [each.arg for each in ast.walk(definition.args) if isinstance(each, ast.arg)]
    body: list[Any] = definition.body if isinstance(definition.body, list) else [definition.body]
    if isinstance(definition, ast.FunctionDef) and ast.get_docstring(definition):
        body = body[1:]
    instance = arguments[at] if isinstance(at, int) else at
    match body:
        # Nothing comes before the call, so the values reach Django as they were loaded.
        case [ast.Expr(call), *rest] if at == 0 and _passes_on(call, "__init__", arguments):
            body = rest
        case [ast.Assign([ast.Name(made)], call), *rest, ast.Return(ast.Name(returned))] if (
            at is None and made == returned and _passes_on(call, "from_db", arguments)
        ):
            body, instance = rest, made
        case _ if instance not in arguments:
            raise Obstacle("gets the instance in an unusual way")
    nodes = [node for statement in body for node in ast.walk(statement)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    changed: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in (instance, "super", "locals"):
            parent = parents.get(node, node)
            found = None
            if node.id == instance and depth < _DEEPEST_CALL:
                found = _changed_by(parent, parents.get(parent), model, depth)
            if found is None:
                raise Obstacle(f"may change any field with `{ast.unparse(parent)[:80]}`")
            changed |= found
    return changed


def _passes_on(call: ast.expr, method: str, arguments: list[str]) -> bool:
    """Tell whether it is super().method(), given the function's own arguments as they are."""
    match call:
        case ast.Call(ast.Attribute(ast.Call(ast.Name("super")), name), given, keywords):
            passed = [ast.unparse(getattr(each, "value", each)) for each in [*given, *keywords]]
            return name == method and sorted(passed) == sorted(arguments[1:])
    return False


def _changed_by(
    use: ast.AST, around: ast.AST | None, model: type[Model], depth: int
) -> set[str] | None:
    """Name what one use of the instance may change. None stands for anything."""
    match use, around:
        case ast.Attribute(_, "__dict__"), ast.Subscript(_, key, ast.Store()):
            is_its_own = ast.unparse(key) in ("self.field.name", "self.field.attname")
            return set() if is_its_own else None
        case ast.Attribute(_, "__dict__"), ast.Attribute(_, "get" | "copy"):
            return set()
        case ast.Call(ast.Name("getattr" | "hasattr" | "isinstance")), _:
            is_used = isinstance(around, ast.Attribute | ast.Subscript)
            return None if is_used or getattr(around, "func", None) is use else set()
        case ast.Attribute(_, name, context), _ if not name.endswith("__"):
            if name.startswith("__"):  # Python puts the name of its class in front
                name = next((each for each in dir(model) if each.endswith(name)), name)
            found, is_read = member(model, name), isinstance(context, ast.Load)
            for field in model._meta.concrete_fields:
                if name in (field.name, field.attname) or (name == "pk" and field.primary_key):
                    is_immutable = isinstance(field, IMMUTABLE_FIELDS) or name != field.name
                    names = {field.name, field.attname, "pk" if field.primary_key else name}
                    return set() if is_read and is_immutable else names
            if type(found) is property:
                return _changes(found.fget if is_read else found.fset, 0, model, depth + 1)
            if is_read and hasattr(found, "__code__"):
                return _changes(found, 0, model, depth + 1)
            if not hasattr(found, "__get__"):
                return set() if is_read else {name}
    return None


def changes_its_section(sitemap: object, name: str) -> bool:
    """Tell whether a method, or one that it calls, changes `self` or something that it holds."""
    method = getattr(sitemap, name, None)
    bases = type(sitemap).__mro__
    # Each function, with the position of its argument that is the section or a part of it.
    pending: list[tuple[Any, int]] = [(method.__func__, 0)] if type(method) is MethodType else []
    seen = set()
    while pending:
        function, at = pending.pop()
        if type(function) is not FunctionType or (function, at) in seen:
            continue
        seen.add((function, at))
        if hasattr(function, "__wrapped__"):
            pending.append((function.__wrapped__, at))
        if is_of_a_library(function):
            continue
        try:
            definition = definition_of(function)
        except Obstacle:
            continue
        own = [each.arg for each in (*definition.args.posonlyargs, *definition.args.args)][at:][:1]
        held = set(own)
        for node in ast.walk(definition):
            if isinstance(node, ast.Assign) and _root_of(node.value) in held:
                held.update(each.id for each in node.targets if isinstance(each, ast.Name))
        for node in ast.walk(definition):
            match node:
                case ast.Attribute() | ast.Subscript() if is_set(node) and _root_of(node) in held:
                    return True
                case ast.Call(ast.Attribute(owner, called)) if called in MUTATORS:
                    if _root_of(owner) in held and ast.unparse(owner) not in own:
                        return True
                case ast.Call(ast.Name("next" | "setattr" | "delattr" | "vars"), [first, *_]):
                    if _root_of(first) in held:
                        return True
                case ast.Call(ast.Name(called), given) if called in function.__globals__:
                    places = [at for at, each in enumerate(given) if _root_of(each) in held]
                    pending += [(function.__globals__[called], place) for place in places]
                case ast.Attribute(owner, called):
                    names = [*own, "super", *(base.__name__ for base in bases)]
                    if _root_of(getattr(owner, "func", owner)) in names:
                        found = [vars(base).get(called) for base in bases]
                        pending += [(f.fget if type(f) is property else f, 0) for f in found]
    return False


def is_set(node: ast.AST) -> bool:
    """Tell whether a name, an attribute or an item is assigned to or deleted."""
    return isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)


def _root_of(node: ast.AST) -> str | None:
    """Name the variable with which an expression such as `self.seen[key]` starts."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None
