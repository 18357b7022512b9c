"""Parse one row of a table: its id, its pictures and its typed values."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lookalike.filtering.columns import Column
from lookalike.results import Skipped
from lookalike.sources.entries import ListingReport
from lookalike.sources.tables.cells import Cell, Row, as_text
from lookalike.sources.tables.column_map import ColumnMap, History
from lookalike.sources.tables.fields import Field, as_code, parse_comma_list
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.layouts import PLAIN
from lookalike.sources.tables.notations import NULLS
from lookalike.sources.tables.picture_paths import picture_paths
from lookalike.sources.tables.schema import Schema

MAX_OPTION_COLUMNS = 200
_RESERVED_NAMES = {"", "id", "path", "source", "title"}  # Shopify calls the option of a product with none `Title`
_QUOTED = r'"((?:[^"]|"")*+)"'
_PAIR = re.compile(rf"(?:^|,) ?(?P<name>\w+)=(?P<value>{_QUOTED}(?:\|{_QUOTED})*|.*?)(?=, ?\w+=|\Z)", re.DOTALL)


def split_pairs(text: str) -> dict[str, str]:
    """Return the names and values in a text like `color=White,size=S`. A value may be quoted."""
    return {pair["name"]: _unquote(pair["value"].strip()) for pair in _PAIR.finditer(text)}


def _unquote(text: str) -> str:
    return re.sub(_QUOTED, lambda quoted: quoted[1].replace('""', '"'), text) if text[:1] == '"' else text


def has_excess_cells(cells: Sequence[Cell], width: int) -> bool:
    """Return whether a row has values beyond its header's end."""
    return len(cells) > width and any(cell != "" for cell in cells[width:])


def first_value(cells: Sequence[Cell], positions: Iterable[int]) -> Cell:
    """Return the first cell at these positions that is not empty, or the empty one."""
    for position in positions:
        if cells[position] != "":
            return cells[position]
    return ""


def _found_id(cell: Cell) -> str:
    """Return the id in a column such as `sku`, where the products with `N/A` are not all one."""
    code = as_code(cell)
    return "" if code.lower() in NULLS else code


def _unescape(item: Any) -> Any:
    """Etsy writes an option `12"` as `12&quot;`."""
    return html.unescape(item) if isinstance(item, str) and "&" in item and ";" in item else item


class RowParser:
    """Parses the rows of one table. It reports odd cells, and the columns that options such as sizes bring."""

    def __init__(
        self,
        table_name: str,
        columns: ColumnMap,
        schema: Schema,
        history: History,
        report: ListingReport,
        resolve_path: Callable[[str], str],
    ) -> None:
        self.table_name = table_name
        self.columns = columns
        self.schema = schema
        self.report = report
        self.is_delta = history.is_delta
        self._resolve_path = resolve_path
        self._parsers = [(field.position, field.name, field.parse) for field in schema.fields]
        self._inspected = [field for field in schema.fields if field.inspect]
        self._is_id_found = bool(columns.ids) and columns.ids[0] in columns.metadata and columns.layout is PLAIN
        self._sku = [columns.roles["sku"]] if "sku" in columns.roles else []

        layout = columns.layout
        values = {match[1]: position for position, match in self._matches(layout.option_values)}
        names = {position: match[1] for position, match in self._matches(layout.option_names)}
        self._options = [(position, values[number]) for position, number in names.items() if number in values]
        self._list_options = set(columns.find(layout.lists))
        self._option_pairs = columns.find(layout.option_pairs)
        self.has_options = bool(self._options or self._option_pairs)
        self._taken_names = _RESERVED_NAMES | set(map(normalise_name, [*columns.header, *schema.columns]))
        self._known_names = {normalise_name(name): name for name in history.columns}
        self._option_columns: dict[str, str] = {}  # by normalised name
        self._by_spelling: dict[Cell, str | None] = {}

    def _matches(self, pattern: str) -> Iterator[tuple[int, re.Match[str]]]:
        for position, key in enumerate(self.columns.keys):
            if match := re.fullmatch(pattern, key):
                yield position, match

    def id(self, cells: Sequence[Cell]) -> str:
        """Return the row's id, or the empty text."""
        for position in self.columns.ids:
            if cells[position] != "":
                return _found_id(cells[position]) if self._is_id_found else as_text(cells[position])
        return ""

    def sku(self, cells: Sequence[Cell]) -> str:
        """Return the row's SKU, or the empty text."""
        return as_code(first_value(cells, self._sku))

    def locations(self, cells: Sequence[Cell], positions: Sequence[int] | None = None) -> list[str]:
        """Return where the row's pictures are: all of them, or those in the columns at these positions."""
        return list(map(self._resolve_path, picture_paths(self.columns, cells, positions)))

    def captions(self, cells: Sequence[Cell]) -> tuple[str, ...]:
        """Return the row's captions."""
        cell = "" if self.columns.caption is None else cells[self.columns.caption]
        if isinstance(cell, tuple):
            return tuple(map(as_text, cell))
        return () if cell == "" else (str(cell),)

    def values(self, row: Row) -> dict[str, Any]:
        """Return the row's values by their columns' names. Empty and odd cells give none."""
        number, cells = row
        values = {
            name: value
            for position, name, parse in self._parsers
            if (cell := cells[position]) != "" and (value := parse(cell)) is not None
        }
        for field in self._inspected:
            if cells[field.position] != "":
                self._inspect(field, cells[field.position], number, values)
        return values

    def _inspect(self, field: Field, cell: Cell, number: int, values: dict[str, Any]) -> None:
        assert field.inspect
        value, currency, is_odd = field.inspect(cell)
        if is_odd:
            reason = f"{field.name} is a {field.column.type} column, so {as_text(cell)!r:.80} counts as no value"
            self.report.odd_cells.append(Skipped("", reason, self.table_name, number))
        if currency in field.other_prices:
            values[field.other_prices[currency]] = value
        elif value is not None and field.name in values:
            currency = field.column.currency or ""
        if currency and field.currency_column:
            values[field.currency_column] = currency

    def unusable_columns(self, cells: Sequence[Cell]) -> list[str]:
        """Return the names of the columns whose cells are odd, or in another currency."""
        inspected = ((field, field.inspect(cells[field.position])) for field in self._inspected if field.inspect)
        return [field.name for field, cell in inspected if cell.is_odd or cell.currency in field.other_prices]

    def options(self, cells: Sequence[Cell], product_cells: Sequence[Cell]) -> dict[str, Any]:
        """Return a row's options under their own names, such as `Size`, which may be in its product's row."""
        options: dict[str, Any] = {}
        for name_position, position in self._options:
            cell = cells[position]
            if cell != "":
                items = parse_comma_list(cell) if position in self._list_options else [as_text(cell)]
                self.add_option(options, cells[name_position] or product_cells[name_position], items or [])
        for position in self._option_pairs:
            for name, text in split_pairs(as_text(cells[position])).items():
                self.add_option(options, name, text.split("|") if text else [])
        return options

    def add_option(self, options: dict[str, Any], spelling: Cell, items: list[Any]) -> None:
        """Put an option's one value, or its list of several, under its column's name."""
        if spelling not in self._by_spelling and len(self._by_spelling) < 10 * MAX_OPTION_COLUMNS:
            self._by_spelling[spelling] = self._option_column(" ".join(_unescape(as_text(spelling)).split()))
        name = self._by_spelling.get(spelling)
        if name and items:
            options[name] = list(map(_unescape, items)) if len(items) > 1 else _unescape(items[0])
            self.report.columns.setdefault(name, Column("text"))

    def _option_column(self, spelling: str) -> str | None:
        """Return the column for an option, or None if the table has one of that name, or too many options."""
        key = normalise_name(spelling)
        if key not in self._taken_names and len(self._option_columns) < MAX_OPTION_COLUMNS:
            self._option_columns.setdefault(key, self._known_names.get(key, spelling))
        return self._option_columns.get(key)

    def skip(self, number: int, reason: str, item_id: str, location: str = "") -> None:
        """Report a row that cannot be used. Its product stays as it is."""
        self.report.skipped.append(Skipped(location, reason, self.table_name, number))
        if item_id:
            self.report.skipped_ids.add(item_id)

    def skip_if_too_long(self, row: Row) -> bool:
        """Skip a row that has more cells than the header, and return whether this is one."""
        number, cells = row
        width = len(self.columns.header)
        if not has_excess_cells(cells, width):
            return False
        location = next(iter(self.locations(cells)), "")
        reason = f"{len(cells)} cells under {width} headers: a value may lack its quotes"
        self.skip(number, reason, self.id(cells) or location, location)
        return True
