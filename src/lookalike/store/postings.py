"""An inverted index of one column: its distinct values in order, each with the rows that have it."""

import json
import zipfile
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self, assert_never
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.columns import Field, Value
from lookalike.filtering.text import NOT_A_DATE
from lookalike.filtering.tree import (
    DateIn,
    DateRange,
    Filter,
    GroupIn,
    HasValue,
    Leaf,
    NumberRange,
    PathPrefix,
    UnderFolder,
    ValueIn,
)

_CACHED_SHARE = 1 / 16  # a value that more of the rows have keeps its mask, and there can only be few of those


class Span(NamedTuple):
    """A run of places among the sorted values."""

    start: int
    end: int


@dataclass(frozen=True)
class Postings:
    """The rows of each value, laid out as a CSR matrix is. A row is a place in a sorted array of items' keys."""

    values: list[Any]  # numbers, then texts, each in order
    starts: NDArray[np.int64]  # of each value's rows, and the end of the last
    rows: NDArray[np.int32]
    _masks: dict[int, NDArray[np.bool_]] = field(default_factory=dict)

    @classmethod
    def build(
        cls, keys: NDArray[np.int64], cells: Iterable[tuple[int, Value]], normalise: Callable[[str], str]
    ) -> Self:
        """Index the (key, value) pairs whose key is among the sorted `keys`. Texts are kept normalised."""
        codes: dict[Value, int] = {}
        cell_keys = array("q")
        cell_codes = array("q")
        for key, value in cells:
            cell_keys.append(key)
            cell_codes.append(codes.setdefault(value, len(codes)))

        normalised = [normalise(value) if isinstance(value, str) else value for value in codes]
        distinct = set(normalised)
        numbers = sorted(value for value in distinct if not isinstance(value, str))
        texts = sorted(value for value in distinct if isinstance(value, str))
        values = [*numbers, *texts]
        places = {value: place for place, value in enumerate(values)}
        place_of_code = np.array([places[value] for value in normalised], np.int64)

        rows, is_found = find_rows(keys, np.array(cell_keys))
        cell_places = place_of_code[np.array(cell_codes)[is_found]]
        counts = np.bincount(cell_places, minlength=len(values))
        starts = np.concatenate([[0], np.cumsum(counts)])
        return cls(values, starts, rows[np.argsort(cell_places, kind="stable")].astype(np.int32))

    @cached_property
    def numbers(self) -> Span:
        """Where the numbers are among the values."""
        return Span(0, bisect_left(self.values, True, key=lambda value: isinstance(value, str)))

    @cached_property
    def texts(self) -> Span:
        """Where the texts are among the values."""
        return Span(self.numbers.end, len(self.values))

    @cached_property
    def dates(self) -> Span:
        """Where the dates are among the values of a date column."""
        return Span(self._equal(NOT_A_DATE).end, len(self.values))

    @cached_property
    def last_row(self) -> int:
        """The last row that has a value, or -1."""
        return int(self.rows.max(initial=-1))

    def spans(self, leaf: Leaf) -> list[Span]:
        """Return the values that a leaf matches. They are in order, so nearly all are found by bisection."""
        match leaf:
            case HasValue():
                return [Span(0, len(self.values))]
            case ValueIn(values=values) | GroupIn(groups=values):
                return [self._equal(value) for value in values]
            case NumberRange():
                return [self._range(leaf, self.numbers)]
            case DateRange():
                return [self._range(leaf, self.dates)]
            case DateIn(periods=periods):
                return [self._within(leaf.field, period) for period in periods]
            case PathPrefix(folders=folders):
                return [self._starting_with(folder) for folder in folders]
            case UnderFolder():
                return [Span(place, place + 1) for place, value in enumerate(self.values) if leaf.matches(value)]
            case _:
                assert_never(leaf)

    def mask(self, spans: Iterable[Span], size: int) -> NDArray[np.bool_]:
        """Return a new mask of the rows, of which there are `size`, that have a value in one of the spans."""
        mask = np.zeros(size, bool)
        for start, end in spans:
            rows = self.rows_in(start, end)
            if end == start + 1 and len(rows) > size * _CACHED_SHARE:
                if start not in self._masks:
                    self._masks[start] = np.bincount(rows, minlength=size) > 0
                mask |= self._masks[start]
            else:
                mask[rows] = True
        return mask

    def rows_in(self, start: int, end: int) -> NDArray[np.int32]:
        """Return the rows of the values from one place up to another, value by value."""
        return self.rows[self.starts[start] : self.starts[end]]

    def save(self, path: Path, sequence: int) -> None:
        """Write it to a file, if that can be done. If not, it is read from the store again next time."""
        values = np.frombuffer(json.dumps(self.values).encode(), np.uint8)
        save_arrays(path, sequence, {"values": values, "starts": self.starts, "rows": self.rows})

    @classmethod
    def load(cls, path: Path, sequence: int) -> Self | None:
        """Read it from a file, unless that is absent, damaged, or from a later state than the reader's `sequence`."""
        if arrays := load_arrays(path, sequence, ["values", "starts", "rows"]):
            values, starts, rows = arrays
            return cls(json.loads(values.tobytes()), starts, rows)
        return None

    def _equal(self, wanted: Any) -> Span:
        among = self.texts if isinstance(wanted, str) else self.numbers
        return self._between(among, lambda value: value >= wanted, lambda value: value > wanted)

    def _within(self, column: Field, period: str) -> Span:
        has_begun = DateRange(column, ">=", period)
        has_ended = DateRange(column, ">", period)
        return self._between(self.dates, has_begun.matches, has_ended.matches)

    def _starting_with(self, prefix: str) -> Span:
        return self._between(self.texts, lambda text: text >= prefix, lambda text: text[: len(prefix)] > prefix)

    def _range(self, leaf: NumberRange | DateRange, among: Span) -> Span:
        if leaf.comparison in (">", ">="):
            return Span(self._first(among, leaf.matches), among.end)
        return Span(among.start, self._first(among, lambda value: not leaf.matches(value)))

    def _between(self, among: Span, is_reached: Callable[[Any], bool], is_passed: Callable[[Any], bool]) -> Span:
        return Span(self._first(among, is_reached), self._first(among, is_passed))

    def _first(self, among: Span, test: Callable[[Any], bool]) -> int:
        """Bisect for the first value that passes a test, which all later ones must pass too."""
        return bisect_left(self.values, True, among.start, among.end, key=test)


@dataclass(frozen=True)
class ColumnPart:
    """One column of some items, of which a few may have changed or gone since it was read.

    A variant has a row of its own, under the key of one item that shows it.
    """

    postings: Postings
    keys: NDArray[np.int64]  # of its rows
    alive: NDArray[np.bool_] | None  # the rows that still count, or None for all
    # Returns the column with only the items that have these sorted keys (None for any), and the variants, that pass.
    among: Callable[[NDArray[np.int64] | None, Filter], "ColumnPart"]

    @property
    def values(self) -> list[Value]:
        """The distinct values, in order."""
        return self.postings.values

    def has_match(self, leaf: Leaf) -> bool:
        """Return whether the leaf matches any value."""
        return any(start < end for start, end in self.postings.spans(leaf))

    def example(self) -> Value | None:
        """Return the first text of the rows that count, else their first number, else None."""
        postings = self.postings
        for start, end in (postings.texts, postings.numbers):
            if start == end:
                continue
            if self.alive is None:
                return self.values[start]
            is_alive = self.alive[postings.rows_in(start, end)]
            if is_alive.any():
                cell = postings.starts[start] + is_alive.argmax()
                return self.values[int(postings.starts.searchsorted(cell, "right")) - 1]
        return None


def find_rows(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return the places in the sorted `keys` of those wanted that are there, and a mask of which those are."""
    rows = keys.searchsorted(wanted)
    is_found = rows < len(keys)
    is_found[is_found] = keys[rows[is_found]] == wanted[is_found]
    return rows[is_found], is_found


def save_arrays(path: Path, sequence: int, arrays: dict[str, Any]) -> None:
    """Write arrays that were read from the store at a sequence number to a file, if that can be done."""
    partial = path.with_name(f"{uuid4().hex}.npz")
    with suppress(OSError):
        np.savez(partial, sequence=sequence, **arrays)
        partial.replace(path)


def load_arrays(path: Path, sequence: int, names: Iterable[str]) -> list[Any] | None:
    """Return the named arrays, unless the file is absent, damaged, or from a later state than `sequence`."""
    with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
        if stored["sequence"] <= sequence:
            return [stored[name] for name in names]
    return None
