"""Count what kinds of value a column has, so that its type can be inferred."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lookalike.filtering.money import split_money
from lookalike.sources.tables.cells import Cell, parse_json_list
from lookalike.sources.tables.notations import NOTATIONS_BY_TYPE, NULLS, PLAIN_NUMBER, parse_each_way


class Kind(NamedTuple):
    """What a cell may be."""

    type: str  # boolean, number, date or list; else `code` for a text with digits, and `word` for one without
    notations: tuple[str, ...] = ()  # those that it fits
    is_ambiguous: bool = False  # whether they read it differently
    currency: str = ""


_NULL = Kind("null")
_LIST = Kind("list")
_CODE = Kind("code")
_WORD = Kind("word")
_INTEGER = Kind("number", ("point", "comma"))
_WITH_POINT = Kind("number", ("point",))
_LONGEST_TYPED_VALUE = 400


def read_each_way(cell: Cell, column_type: str, *, reads_money: bool) -> tuple[dict[str, Any], str]:
    """Return a cell's value in each of a type's notations that it fits, and its currency if it has one."""
    notations = NOTATIONS_BY_TYPE[column_type]
    values = parse_each_way(cell, notations)
    if values or not reads_money or column_type != "number":
        return values, ""
    money = split_money(str(cell))
    return (parse_each_way(money.amount, notations), money.currency) if money else ({}, "")


class ValueCounts:
    """The number of cells of each kind in one column.

    It stops trying `types` once more than `max_misfits` cells, and most so far, have fitted none.
    """

    def __init__(self, types: Iterable[str], cache_size: int, *, max_misfits: float, reads_money: bool = False) -> None:
        self.counts: Counter[Kind] = Counter()
        self.examples: dict[Kind, Cell] = {}
        self.reads_money = reads_money
        self._types = list(types)
        self._max_misfits = max_misfits
        self._fits = 0
        self._misfits = 0
        self._cache_size = cache_size
        self._kinds: dict[Cell, Kind] = {}

    def update(self, cells: Sequence[Cell]) -> None:
        """Take more of the column's cells into account."""
        if not self._types:
            self._count_lists(cells)
            return
        if len(self._kinds) > self._cache_size:
            self._kinds.clear()
        for cell, number in Counter(cells).items():
            if not self._types:
                self.counts[_LIST if is_list(cell) else _WORD] += number * (cell != "")
                continue
            kind = self._kinds.get(cell) or self._classify(cell)
            if kind is _NULL:
                continue
            self.counts[kind] += number
            if kind.notations:
                self._fits += number
            else:
                self._misfits += number
                if self._misfits > self._max_misfits and self._misfits > self._fits:
                    self._types = []

    def _classify(self, cell: Cell) -> Kind:
        kind = self._kind_of(cell)
        self.examples.setdefault(kind, cell)
        self._kinds[cell] = kind
        return kind

    def _kind_of(self, cell: Cell) -> Kind:
        text = str(cell)
        if "number" in self._types and isinstance(cell, str) and (plain := PLAIN_NUMBER.fullmatch(text)):
            return _WITH_POINT if plain[1] else _INTEGER
        if is_list(cell):
            return _LIST
        if len(text) > _LONGEST_TYPED_VALUE:
            return _WORD
        if text.lower() in NULLS:
            return _NULL
        for column_type in self._types:
            values, currency = read_each_way(cell, column_type, reads_money=self.reads_money)
            if values:
                if column_type != self._types[0]:  # the next cell is probably of this type too
                    self._types = sorted(self._types, key=lambda other: other != column_type)
                return Kind(column_type, tuple(values), len(set(values.values())) > 1, currency)
        return _CODE if any(map(str.isdigit, text)) else _WORD

    def _count_lists(self, cells: Sequence[Any]) -> None:
        may_have_lists = set(map(type, cells)) != {str} or "[" in "".join(cells)
        lists = sum(map(is_list, cells)) if may_have_lists else 0
        self.counts += Counter({_LIST: lists, _WORD: len(cells) - cells.count("") - lists})

    @property
    def total(self) -> int:
        """The number of cells that have a value."""
        return self.counts.total()

    def of_type(self, column_type: str) -> int:
        """Count the cells of a type, in any notation."""
        return sum(number for kind, number in self.counts.items() if kind.type == column_type)

    def commonest_type(self) -> str:
        """Return whichever of boolean, number and date most cells are."""
        return max(NOTATIONS_BY_TYPE, key=self.of_type)

    def of_notation(self, notation: str) -> int:
        """Count the cells that fit a notation."""
        return sum(number for kind, number in self.counts.items() if notation in kind.notations)

    def best_notations(self, column_type: str) -> list[str]:
        """Return the notations of a type that fit the most cells."""
        notations = NOTATIONS_BY_TYPE[column_type]
        most = max(map(self.of_notation, notations))
        return [notation for notation in notations if self.of_notation(notation) == most]

    def ambiguous(self, column_type: str) -> dict[Kind, int]:
        """Count the cells that a type's notations read differently."""
        return {kind: number for kind, number in self.counts.items() if kind.type == column_type and kind.is_ambiguous}

    def misfits(self, column_type: str, notation: str | None) -> dict[Kind, int]:
        """Count the cells that are not of a type, or not in its notation. A price may have its currency's own."""
        return {
            kind: number
            for kind, number in self.counts.items()
            if kind.type != column_type or (notation and notation not in kind.notations and not kind.currency)
        }

    def currencies(self) -> Counter[str]:
        """Count the cells in each currency."""
        counts: Counter[str] = Counter()
        for kind, number in self.counts.items():
            if kind.currency:
                counts[kind.currency] += number
        return counts

    def example(self, kinds: Mapping[Kind, int]) -> Cell:
        """Return the first cell of any of these kinds."""
        examples: Iterator[Cell] = (cell for kind, cell in self.examples.items() if kind in kinds)
        return next(examples, "")


def is_list(cell: Cell) -> bool:
    """Return whether a cell is a list, or the text of a JSON array."""
    if isinstance(cell, str):
        return cell[:1] == "[" and parse_json_list(cell) is not None
    return isinstance(cell, tuple)
