"""A filter as a typed tree: And, Or and Not over a few leaves.

An item may have several values in a column, and a leaf holds if ANY of them `matches`. So `Not` of a leaf holds if
none does, and also for an item with no value. Texts are matched in their field's normal form (`Field.normalise`).
A range or a period is asked only about numbers or dates: a value of another type is in none.
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from lookalike.filtering.columns import Field, Value
from lookalike.filtering.text import fold_folder

Comparison: TypeAlias = Literal["<", "<=", ">", ">="]

COMPARISONS: dict[Comparison, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class HasValue:
    """The item has a value in the column."""

    field: Field

    def matches(self, value: Value) -> bool:
        return True


@dataclass(frozen=True)
class ValueIn:
    """A value is one of these texts or numbers."""

    field: Field
    values: tuple[Value, ...]

    def matches(self, value: Value) -> bool:
        return value in self.values


@dataclass(frozen=True)
class NumberRange:
    """A value is below or above a bound. The column holds only numbers."""

    field: Field
    comparison: Comparison
    bound: int | float

    def matches(self, value: Value) -> bool:
        return COMPARISONS[self.comparison](value, self.bound)


@dataclass(frozen=True)
class DateRange:
    """A date is before or after a period, which is the start of an ISO 8601 text. `<=` and `>=` include all of it."""

    field: Field
    comparison: Comparison
    period: str

    def matches(self, value: Value) -> bool:
        return COMPARISONS[self.comparison](_truncate(value, self.period), self.period)


@dataclass(frozen=True)
class DateIn:
    """A date is within one of these periods, each a year, a month, a day, a minute or a second."""

    field: Field
    periods: tuple[str, ...]

    def matches(self, value: Value) -> bool:
        return any(_truncate(value, period) == period for period in self.periods)


@dataclass(frozen=True)
class UnderFolder:
    """A value, read as a folder's name, is this folder or is within it."""

    field: Field
    folder: str  # as `fold_folder` gives it

    def matches(self, value: Value) -> bool:
        return fold_folder(str(value)).startswith(self.folder)


@dataclass(frozen=True)
class PathPrefix:
    """The stored path starts with one of these folders, each of which ends in its separator."""

    field: Field
    folders: tuple[str, ...]

    def matches(self, value: Value) -> bool:
        return str(value).startswith(self.folders)


@dataclass(frozen=True)
class GroupIn:
    """The item is in one of these groups. A group is the `group_key` of a whole cell, or a built-in value as it is."""

    field: Field
    groups: tuple[Value, ...]

    def matches(self, value: Value) -> bool:
        return value in self.groups


@dataclass(frozen=True)
class And:
    """All the children hold. With none, every item passes."""

    children: tuple["Expression", ...]


@dataclass(frozen=True)
class Or:
    """One of the children holds. With none, no item passes."""

    children: tuple["Expression", ...]


@dataclass(frozen=True)
class Not:
    """The child does not hold."""

    child: "Expression"


Leaf: TypeAlias = HasValue | ValueIn | NumberRange | DateRange | DateIn | UnderFolder | PathPrefix | GroupIn
Expression: TypeAlias = And | Or | Not | Leaf


@dataclass(frozen=True)
class Condition:
    """One condition as the user wrote it, before its column is known."""

    column: str
    operator: str
    operands: tuple[str, ...]  # the empty text stands for "no value"

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {','.join(self.operands)[:80]}"


@dataclass(frozen=True)
class BoundCondition:
    """A user's condition beside its meaning, from which hints are made."""

    condition: Condition
    field: Field  # that the condition names
    expression: Expression
    choices: tuple[str, ...] = ()  # to suggest, where the stored values are not what users write


@dataclass(frozen=True)
class Filter:
    """What an index is given. It is false if it has no condition, and then every item passes."""

    root: And
    conditions: tuple[BoundCondition, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.root.children)

    def narrowed(self, expression: Expression) -> "Filter":
        """Return a filter for which this expression must hold as well."""
        return Filter(And((*self.root.children, expression)), self.conditions)


NO_FILTER = Filter(And(()))


class StoredColumn(Protocol):
    """The values that some of a collection's items have in one column."""

    @property
    def values(self) -> Sequence[Value]:
        """The distinct ones, in their normal form."""

    def has_match(self, leaf: Leaf) -> bool:
        """Return whether the leaf matches any of them."""

    def example(self) -> Value | None:
        """Return one of the texts, else one of the numbers, else None."""


ColumnReader: TypeAlias = Callable[[Field], Iterable[StoredColumn]]  # together they cover all items


def leaves(expression: Expression) -> Iterator[Leaf]:
    """Yield an expression's leaves, negated or not."""
    match expression:
        case And(children) | Or(children):
            for child in children:
                yield from leaves(child)
        case Not(child):
            yield from leaves(child)
        case _:
            yield expression


def map_leaves(expression: Expression, replace: Callable[[Leaf], Expression]) -> Expression:
    """Return the same expression with each leaf replaced."""
    match expression:
        case And(children) | Or(children):
            return type(expression)(tuple(map_leaves(child, replace) for child in children))
        case Not(child):
            return Not(map_leaves(child, replace))
        case _:
            return replace(expression)


def _truncate(date: Value, period: str) -> str:
    """Cut a stored date to a period's precision. A date with no time is at midnight, and its zone is left aside."""
    return f"{date}T00:00:00"[: len(period)]
