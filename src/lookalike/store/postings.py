"""One column of some items, turned inside out: its distinct values in order, each with the rows that have it."""

import json
import zipfile
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from lookalike.filtering.conditions import Value

_COMMON = 16
Span = tuple[int, int]  # of places among the values


@dataclass(frozen=True)
class Postings:
    values: list[Any]  # numbers, then texts
    starts: NDArray[np.int64]  # of each value's rows, and the end of the last
    rows: NDArray[np.int32]
    _masks: dict[int, NDArray[np.bool_]] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: NDArray[np.int64], cells: Iterable[tuple[int, Value]], spelt: Callable[[str], str]) -> Self:
        """A row is a place in the sorted `keys`. Texts are kept as `spelt` gives them."""
        numbers: dict[Value, int] = {}
        owners, codes = array("q"), array("q")
        for key, value in cells:
            owners.append(key)
            codes.append(numbers.setdefault(value, len(numbers)))
        standard = [spelt(value) if isinstance(value, str) else value for value in numbers]
        distinct = set(standard)
        values = [
            *sorted(v for v in distinct if not isinstance(v, str)),
            *sorted(v for v in distinct if isinstance(v, str)),
        ]
        places = {value: place for place, value in enumerate(values)}
        rows, is_own = rows_of(keys, np.array(owners))
        order = np.array([places[value] for value in standard], np.int64)[np.array(codes)[is_own]]
        starts = np.concatenate([[0], np.cumsum(np.bincount(order, minlength=len(values)))])
        return cls(values, starts, rows[np.argsort(order, kind="stable")].astype(np.int32))

    @property
    def first_text(self) -> int:
        return bisect_left(self.values, True, key=lambda value: isinstance(value, str))

    def between(self, is_reached: Callable[[Any], bool], is_passed: Callable[[Any], bool], texts: bool) -> Span:
        """Among the numbers or the texts. Each test is false up to some value, and true from there on."""
        bounds = (self.first_text, len(self.values)) if texts else (0, self.first_text)
        return bisect_left(self.values, True, *bounds, key=is_reached), bisect_left(
            self.values, True, *bounds, key=is_passed
        )

    def equal(self, wanted: Any) -> Span:
        return self.between(lambda value: value >= wanted, lambda value: value > wanted, isinstance(wanted, str))

    def starting(self, prefix: str) -> Span:
        return self.between(lambda value: value >= prefix, lambda value: value[: len(prefix)] > prefix, texts=True)

    def mask(self, spans: Iterable[Span], size: int) -> NDArray[np.bool_]:
        """A value that many rows have keeps its mask, and there can only be few of those."""
        marked = np.zeros(size, bool)
        for start, end in spans:
            rows = self.rows[self.starts[start] : self.starts[end]]
            if end == start + 1 and len(rows) > size / _COMMON:
                if start not in self._masks:
                    self._masks[start] = np.bincount(rows, minlength=size) > 0
                marked |= self._masks[start]
            else:
                marked[rows] = True
        return marked

    def save(self, path: Path, sequence: int) -> None:
        """If it cannot be written, it is read from the store again next time."""
        partial, values = (
            path.with_name(f"{uuid4().hex}.npz"),
            np.frombuffer(json.dumps(self.values).encode(), np.uint8),
        )
        with suppress(OSError):
            np.savez(partial, values=values, starts=self.starts, rows=self.rows, sequence=sequence)
            partial.replace(path)

    @classmethod
    def load(cls, path: Path, sequence: int) -> Self | None:
        """Unless it is absent, damaged, or from a later state of the store than the reader sees."""
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile), np.load(path) as stored:
            if stored["sequence"] <= sequence:
                return cls(json.loads(stored["values"].tobytes()), stored["starts"], stored["rows"])
        return None


def rows_of(keys: NDArray[np.int64], wanted: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The places in the sorted `keys` of those wanted that are there, and which those are."""
    rows = keys.searchsorted(wanted)
    is_there = rows < len(keys)
    is_there[is_there] = keys[rows[is_there]] == wanted[is_there]
    return rows[is_there], is_there
