"""Reads a queryset's filter, which Django keeps in private classes."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Field, Lookup, Q, QuerySet
from django.db.models.expressions import Col
from django.db.models.sql.where import AND


def plain_conditions(queryset: QuerySet[Any]) -> Iterator[tuple["Field[Any, Any]", Q]]:
    """Yield each condition that all rows meet and that compares an own field with a value."""
    own_fields = queryset.model._meta.concrete_fields
    pending: list[Any] = [queryset.query.where]
    while pending:
        node = pending.pop(0)
        is_negated = getattr(node, "negated", False)
        if is_negated and len(node.children) == 1:
            node = node.children[0]
        elif not is_negated and getattr(node, "connector", None) == AND:
            pending += node.children
        if not (isinstance(node, Lookup) and isinstance(node.lhs, Col)):
            continue
        field = node.lhs.target
        is_own = field in own_fields and node.lhs.alias == field.model._meta.db_table
        if is_own and node.rhs_is_direct_value():
            condition = Q(**{f"{field.name}__{node.lookup_name}": node.rhs})
            yield field, ~condition if is_negated else condition
