"""What each operator means for each type of column. A new operator is a function here, and a row in `OPERATORS`."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from lookalike.errors import FilterError
from lookalike.filtering.columns import PATH, SOURCE, Field, Schema, Value
from lookalike.filtering.operands import parse_number, parse_period, stored_folders, stored_paths
from lookalike.filtering.text import fold, fold_folder
from lookalike.filtering.tree import (
    COMPARISONS,
    ColumnReader,
    Comparison,
    Condition,
    DateIn,
    DateRange,
    Expression,
    HasValue,
    Not,
    NumberRange,
    Or,
    PathPrefix,
    UnderFolder,
    ValueIn,
)


@dataclass(frozen=True)
class Context:
    """The condition that is being bound, its column, and the collection."""

    condition: Condition
    field: Field
    schema: Schema
    read_column: ColumnReader

    def refusal(self, reason: str) -> FilterError:
        """Return the error for a condition that does not fit its column."""
        return FilterError(f"cannot filter by {self.condition}: {reason}")


def equal(context: Context, *operands: str) -> Expression:
    """One of the item's values equals one of the operands. An empty operand stands for having no value."""
    is_among = _equal_any(context, [operand for operand in operands if operand])
    if "" in operands:
        return Or((is_among, Not(HasValue(context.field))))
    return is_among


def not_equal(context: Context, *operands: str) -> Expression:
    """None of the item's values equals any operand."""
    return Not(equal(context, *operands))


def compare(comparison: Comparison, context: Context, operand: str) -> Expression:
    """One of the item's numbers or dates is below or above the operand."""
    field = context.field
    if field == PATH:
        raise context.refusal("paths take =, != and under")
    if field.column.type == "date":
        return DateRange(field, comparison, _required_period(context, operand))
    _check_operand(context, operand)
    if field.column.type != "number" and not _has_numbers(context):
        return ValueIn(field, ())
    return NumberRange(field, comparison, _required_number(context, operand))


def under(context: Context, folder: str) -> Expression:
    """The item's file, or a folder that one of its values names, is within a folder."""
    field = context.field
    if field == PATH or (field.name == "folder" and os.path.isabs(folder)):
        return PathPrefix(PATH, tuple(stored_folders(folder, context.schema)))
    if field.column.type not in ("text", "list"):
        name = context.condition.column
        raise context.refusal(f"{name} is a {field.column.type} column, and `under` is for folders")
    return UnderFolder(field, fold_folder(folder))


@dataclass(frozen=True)
class Operator:
    """How to bind a condition: `bind` is called with the `Context` and then the operands."""

    bind: Callable[..., Expression]
    takes_list: bool = False  # of any length, and with empty operands. Otherwise it takes exactly one


OPERATORS: dict[str, Operator] = {
    "=": Operator(equal, takes_list=True),
    "!=": Operator(not_equal, takes_list=True),
    **{comparison: Operator(partial(compare, comparison)) for comparison in COMPARISONS},
    "under": Operator(under),
}
ALIASES = {"==": "=", "in": "=", "not in": "!="}


def _equal_any(context: Context, operands: list[str]) -> Expression:
    field = context.field
    if field == PATH:
        return ValueIn(field, tuple(path for operand in operands for path in stored_paths(operand, context.schema)))
    if field.column.type == "date":
        return DateIn(field, tuple(_required_period(context, operand) for operand in operands))
    values: list[Value] = []
    for operand in operands:
        _check_operand(context, operand)
        values.append(fold(operand))
        number = parse_number(operand)
        if number is not None:  # a list, or a column on whose type the sources differ, has both texts and numbers
            values.append(number)
    return ValueIn(field, tuple(values))


def _check_operand(context: Context, operand: str) -> None:
    """Refuse what no value of a number or boolean column could be."""
    if context.field.column.type == "number":
        _required_number(context, operand)
    if context.field.column.type == "boolean" and fold(operand) not in ("true", "false"):
        raise context.refusal(f"{context.condition.column} is true or false")


def _required_number(context: Context, operand: str) -> int | float:
    number = parse_number(operand)
    if number is None:
        name = context.condition.column
        raise context.refusal(f"{name} holds numbers, and {operand!r} is not one (write it like 1234.5)")
    return number


def _required_period(context: Context, operand: str) -> str:
    period = parse_period(operand)
    if period is None:
        raise context.refusal(f"{operand!r} is not a date like 2024, 2024-06, 2024-06-30 or 2024-06-30T18:00")
    return period


def _has_numbers(context: Context) -> bool:
    """Return whether a column of any type holds numbers. One text among them is refused, not passed over."""
    field = context.field
    examples: list[Value | None]
    if field == SOURCE:
        examples = list(context.schema.source_names.values())
    else:
        examples = [part.example() for part in context.read_column(field)]
    for example in examples:
        if isinstance(example, str):
            reason = field.column.why_text or f"it has values such as {example!r}"
            raise context.refusal(f"{context.condition.column} is {field.column.type}, not numbers or dates: {reason}")
    return any(example is not None for example in examples)
