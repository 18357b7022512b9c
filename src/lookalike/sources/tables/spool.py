"""Keep a table's rows in a temporary file, so that they can be read twice while memory stays flat."""

import os
import pickle
from collections.abc import Iterable, Iterator
from typing import IO

from lookalike.sources.tables.cells import Row

_BATCH_ROWS = 2_000
_BATCH_BYTES = 4 * 1024**2


def write_spool(spool: IO[bytes], rows: Iterable[Row]) -> None:
    """Write rows in batches of bounded size, so that long rows never gather in memory."""
    batch: list[bytes] = []
    batch_bytes = 0
    for pickled_row in map(pickle.dumps, rows):
        batch.append(pickled_row)
        batch_bytes += len(pickled_row)
        if batch_bytes > _BATCH_BYTES or len(batch) == _BATCH_ROWS:
            pickle.dump(batch, spool)
            batch = []
            batch_bytes = 0
    pickle.dump(batch, spool)


def read_spool(spool: IO[bytes], width: int) -> Iterator[list[Row]]:
    """Yield the batches of rows from the start, with short rows padded to `width` cells."""
    end = spool.seek(0, os.SEEK_END)
    spool.seek(0)
    while spool.tell() < end:
        batch = [pickle.loads(pickled_row) for pickled_row in pickle.load(spool)]
        yield [row if len(row[1]) >= width else _pad(row, width) for row in batch]


def _pad(row: Row, width: int) -> Row:
    number, cells = row
    padding = [""] * (width - len(cells))
    return number, [*cells, *padding]
