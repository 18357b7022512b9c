"""Testing, pooling and ordering the few variants of one product, each of which is a mapping of its columns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from lookalike.filtering.columns import Field, Value
from lookalike.filtering.text import NOT_A_DATE, group_key
from lookalike.filtering.tree import And, DateIn, DateRange, Expression, GroupIn, Leaf, Not, NumberRange, Or


def holds(expression: Expression, leaf_holds: Callable[[Leaf], bool]) -> bool:
    """Return whether an expression holds, given which of its leaves do."""
    match expression:
        case And(children):
            return all(holds(child, leaf_holds) for child in children)
        case Or(children):
            return any(holds(child, leaf_holds) for child in children)
        case Not(child):
            return not holds(child, leaf_holds)
        case _:
            return leaf_holds(expression)


def matches_metadata(leaf: Leaf, metadata: Mapping[str, Any]) -> bool:
    """Return whether a leaf on a metadata column matches one of the values there."""
    if isinstance(leaf, GroupIn):
        return any(leaf.matches(group_key(metadata[name])) for name in leaf.field.spellings if name in metadata)
    values = _normal_values(metadata, leaf.field)
    if isinstance(leaf, NumberRange | DateRange | DateIn):
        values = _orderable(values, leaf.field, as_numbers=isinstance(leaf, NumberRange))
    return any(map(leaf.matches, values))


def first_by(variants: Sequence[dict[str, Any]], field: Field, descending: bool = False) -> dict[str, Any] | None:
    """Return the variant with the lowest or the highest value in a column. Those with none come last."""
    extreme = max if descending else min
    as_numbers = field.column.type == "number"
    ranked = [
        ((isinstance(value, str), value), variant)
        for variant in variants
        for value in _orderable(_normal_values(variant, field), field, as_numbers=as_numbers)
    ]
    if not ranked:
        return variants[0] if variants else None
    return extreme(ranked, key=lambda pair: pair[0])[1]


def pool(variants: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the variants' columns as those of one item, with a list wherever their values differ."""
    values: dict[str, dict[Any, None]] = {}  # the inner dicts are ordered sets
    list_columns: set[str] = set()
    for variant in variants:
        for name, value in variant.items():
            distinct = values.setdefault(name, {})
            if isinstance(value, list):
                list_columns.add(name)
                distinct.update(dict.fromkeys(value))
            else:
                distinct[value] = None
    return {
        name: list(distinct) if name in list_columns or len(distinct) > 1 else next(iter(distinct))
        for name, distinct in values.items()
    }


def common_columns(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return the columns in which all of one or more records have the same value."""
    common = dict(records[0])
    for record in records[1:]:
        if not common.items() <= record.items():
            common = {name: value for name, value in common.items() if record.get(name) == value}
    return common


def varying_columns(records: Sequence[Mapping[str, Any]]) -> set[str]:
    """Return the columns in which the records differ, by their values or by having one."""
    return set().union(*records).difference(common_columns(records)) if records else set()


def _normal_values(metadata: Mapping[str, Any], field: Field) -> list[Value]:
    values: list[Value] = []
    for name in field.spellings:
        cell = metadata.get(name, [])
        for value in cell if isinstance(cell, list) else [cell]:
            values.append(field.normalise(str(value)) if isinstance(value, str | bool) else value)
    return values


def _orderable(values: list[Value], field: Field, *, as_numbers: bool) -> list[Value]:
    """Leave out the values of a column's former type."""
    if as_numbers:
        return [value for value in values if not isinstance(value, str)]
    if field.column.type == "date":
        return [value for value in values if isinstance(value, str) and value != NOT_A_DATE]
    return values
