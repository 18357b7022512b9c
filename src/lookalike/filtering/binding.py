"""Binding a user's filter to a collection's columns, which gives the tree that indexes translate."""

from functools import partial

from lookalike.filtering.columns import SOURCE, Schema
from lookalike.filtering.operands import as_stored
from lookalike.filtering.operators import OPERATORS, Context
from lookalike.filtering.parsing import Where, parse_filter
from lookalike.filtering.text import fold
from lookalike.filtering.tree import (
    NO_FILTER,
    And,
    BoundCondition,
    ColumnReader,
    Condition,
    Filter,
    HasValue,
    Leaf,
    ValueIn,
    map_leaves,
)


def bind_filter(where: Where | None, schema: Schema, read_column: ColumnReader) -> Filter:
    """Parse a filter and give it its meaning, or raise. Translating the result never fails.

    `read_column` is called only where a column's type does not tell whether it can be compared with a number.
    """
    if where is None:
        return NO_FILTER
    conditions = tuple(_bind(condition, schema, read_column) for condition in parse_filter(where, schema.names))
    return Filter(And(tuple(bound.expression for bound in conditions)), conditions)


def _bind(condition: Condition, schema: Schema, read_column: ColumnReader) -> BoundCondition:
    field = schema.field(condition.column)
    context = Context(condition, field, schema, read_column)
    operands = (as_stored(operand, field.column) for operand in condition.operands)
    expression = OPERATORS[condition.operator].bind(context, *operands)
    if field != SOURCE:
        return BoundCondition(condition, field, expression)
    by_number = map_leaves(expression, partial(_matching_sources, schema))
    return BoundCondition(condition, field, by_number, choices=tuple(schema.source_names.values()))


def _matching_sources(schema: Schema, leaf: Leaf) -> Leaf:
    """Users filter by a source's name, and items are stored with its number."""
    if isinstance(leaf, HasValue):
        return leaf
    numbers = (number for number, name in schema.source_names.items() if leaf.matches(fold(name)))
    return ValueIn(SOURCE, tuple(numbers))
