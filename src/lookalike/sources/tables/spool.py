"""Keep a table's rows in a temporary file, so that they can be read again, in any order, in little memory."""

import bisect
import itertools
import marshal
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from lookalike.sources.tables.cells import Row

_BATCH_ROWS = 2_000
_BATCH_BYTES = 4 * 1024**2


class Spool:
    """Rows in a file, by their index from 0. Memory holds only where each starts."""

    def __init__(self, file: IO[bytes], rows: Iterable[Row]) -> None:
        self.width = 0  # to which short rows are padded
        self._file = file
        encoded = map(marshal.dumps, rows)  # type: ignore[arg-type]  # the cells are in a list
        self._starts = array("q", itertools.accumulate(map(file.write, encoded), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def batches(self) -> Iterator[list[Row]]:
        """Yield all the rows in order, in batches of bounded size."""
        start = 0
        while start < len(self):
            stop = bisect.bisect(self._starts, self._starts[start] + _BATCH_BYTES)
            stop = min(stop, start + _BATCH_ROWS, len(self))
            yield self._read(start, stop)
            start = stop

    def rows_at(self, indices: Sequence[int]) -> list[Row]:
        """Return the rows at these rising indices."""
        if indices[-1] - indices[0] == len(indices) - 1:
            return self._read(indices[0], indices[-1] + 1)
        return [row for index in indices for row in self._read(index, index + 1)]

    def _read(self, start: int, stop: int) -> list[Row]:
        first = self._starts[start]
        self._file.seek(first)
        content = memoryview(self._file.read(self._starts[stop] - first))
        rows = [marshal.loads(content[offset - first :]) for offset in self._starts[start:stop]]
        return [row if len(row[1]) >= self.width else self._pad(row) for row in rows]

    def _pad(self, row: Row) -> Row:
        number, cells = row
        return number, [*cells, *[""] * (self.width - len(cells))]
