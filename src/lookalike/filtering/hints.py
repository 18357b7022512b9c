"""Warnings about conditions that match no value, since those are mostly slips."""

from collections.abc import Sequence

from lookalike.errors import suggestion
from lookalike.filtering.tree import (
    BoundCondition,
    ColumnReader,
    DateRange,
    Filter,
    HasValue,
    Leaf,
    Not,
    NumberRange,
    StoredColumn,
    leaves,
)
from lookalike.progress import log

_MAX_SUGGESTED_VALUES = 10_000  # of a column. Among more, finding the closest takes too long


def needs_hints(where: Filter, has_results: bool) -> bool:
    """Return whether a slip may hide in a filter: it left no results, or it excludes values, which fails silently."""
    if not has_results:
        return bool(where.conditions)
    return any(isinstance(bound.expression, Not) for bound in where.conditions)


def log_hints(where: Filter, read_column: ColumnReader) -> None:
    """Warn of each condition whose operands match no item's value."""
    for bound in where.conditions:
        tests = _operand_leaves(bound)
        if not tests:
            continue
        parts = list(read_column(tests[0].field))
        if any(part.has_match(leaf) for part in parts for leaf in tests):
            continue
        if not any(part.values for part in parts):
            log.warning("No item has a value for %s", bound.field.name)
        elif not isinstance(tests[0], NumberRange | DateRange):
            wanted = " or ".join(map(repr, bound.condition.operands[:5]))
            log.warning("No item has %s %s.%s", bound.field.name, wanted, _advice(bound, parts))


def _operand_leaves(bound: BoundCondition) -> list[Leaf]:
    """Return the leaves that test what the user wrote, as opposed to whether there is a value at all."""
    if not any(bound.condition.operands):
        return []
    return [leaf for leaf in leaves(bound.expression) if not isinstance(leaf, HasValue)]


def _advice(bound: BoundCondition, parts: Sequence[StoredColumn]) -> str:
    wanted, *others = bound.condition.operands
    if not others and ("," in wanted or "|" in wanted):
        return f" For one of several, write '{bound.field.name} in {wanted.replace('|', ',')}'."
    stored = (str(value) for part in parts if len(part.values) < _MAX_SUGGESTED_VALUES for value in part.values)
    return suggestion(wanted, bound.choices or stored)
