"""Parse the cells of a column whose type is known."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lookalike.filtering.columns import KEYWORD, Column
from lookalike.filtering.money import same_currency
from lookalike.filtering.operands import as_keyword
from lookalike.sources.tables.cells import Cell, as_list, as_text
from lookalike.sources.tables.notations import NOTATIONS, NULLS
from lookalike.sources.tables.type_inference import is_list, read_each_way

_UNESCAPED_COMMA = re.compile(r"(?<!\\),")


class TypedCell(NamedTuple):
    """A cell of a number, date or boolean column."""

    value: Any = None  # None for no value
    currency: str = ""
    is_odd: bool = False


@dataclass(frozen=True, slots=True)
class Field:
    """A column of metadata."""

    position: int
    name: str
    column: Column
    parse: Callable[[Cell], Any]  # from a cell that is not empty to its value, or to None
    inspect: Callable[[Cell], TypedCell] | None = None  # for a column with odd cells or with currencies
    currency_column: str | None = None  # the derived column that has each row's currency
    other_prices: Mapping[str, str] = field(default_factory=dict)  # the derived column for each other currency

    @property
    def derived_columns(self) -> dict[str, Column]:
        """The columns that keep its currencies."""
        columns = {name: Column("number", currency=currency) for currency, name in self.other_prices.items()}
        return {self.currency_column: Column("text"), **columns} if self.currency_column else columns


def typed_cell_reader(column: Column, cache_size: int, *, reads_money: bool) -> Callable[[Cell], TypedCell]:
    """Return the function that reads a cell of a number, date or boolean column."""

    @functools.lru_cache(cache_size)
    def read(cell: Cell) -> TypedCell:
        if str(cell).lower() in NULLS:
            return TypedCell()
        values, currency = read_each_way(cell, column.type, reads_money=reads_money)
        if column.reading in values:
            return TypedCell(values[column.reading], currency)
        if len(set(values.values())) == 1 and (currency or not column.reading):
            return TypedCell(next(iter(values.values())), currency)
        return TypedCell(is_odd=True)

    return read


def typed_parser(column: Column, read: Callable[[Cell], TypedCell], cache_size: int) -> Callable[[Cell], Any]:
    """Return the function that gives a cell's value. A price in another currency than its column's has none."""

    @functools.lru_cache(cache_size)
    def parse(cell: Cell) -> Any:
        if column.reading:
            try:
                return NOTATIONS[column.reading].parse(cell)
            except ValueError:
                pass
        value, currency, _ = read(cell)
        return value if not currency or same_currency(currency, column.currency or "") else None

    return parse


def text_parser(column: Column, *, is_code: bool, has_lists: bool) -> Callable[[Cell], str]:
    """Return the function that gives a text column's values. Its cells may be tuples if it `has_lists`."""
    if column.reading == KEYWORD:
        return lambda cell: as_keyword(as_text(cell))
    if is_code:
        return as_code
    return as_text if has_lists else str


def as_code(cell: Cell) -> str:
    """Return a SKU or a barcode, without the apostrophe by which an exporter keeps a spreadsheet from changing it."""
    text = as_text(cell)
    return text[1:] if text[:1] == "'" and text[1:2].isdigit() else text


def parse_list(cell: Cell) -> list[Any] | None:
    """Return the items of a list column's cell, or None if it has none."""
    return as_list(cell) or None


def parse_comma_list(cell: Cell) -> list[Any] | None:
    """Return the items of a list that only commas divide. A backslash keeps a comma within its item."""
    if not isinstance(cell, str) or is_list(cell):
        return parse_list(cell)
    parts = _UNESCAPED_COMMA.split(cell) if "\\" in cell else cell.split(",")
    return [part.replace("\\,", ",") for part in map(str.strip, parts) if part] or None
