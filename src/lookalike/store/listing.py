"""The entries that sources list today, kept in temporary tables so that memory stays flat."""

import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import NamedTuple

from lookalike.errors import LookalikeError
from lookalike.parallel import batched
from lookalike.sources.entries import Entry
from lookalike.store.encoding import to_blob, to_text
from lookalike.store.listing_writer import ListingWriter, read_listed_product, replace_listed_metadata
from lookalike.store.products import (
    Metadata,
    Picture,
    Product,
    ProductName,
    encode_pictures,
    shown_variants,
)

_ROWS_PER_TRANSACTION = 500
_CACHED_PRODUCTS = 256

_TABLES = ("listed", "listed_variants", "repeats", "runs", "loose", "loose_by_product")
_DROP_TABLES = "".join(f"DROP TABLE IF EXISTS temp.{table};" for table in _TABLES)
_CREATE_TABLES = """
CREATE TEMP TABLE listed (
    number INTEGER PRIMARY KEY,     -- from 1, in the order of listing
    source INTEGER, id BLOB, location BLOB, box TEXT, stamp TEXT, metadata TEXT, captions TEXT, row INTEGER, sku BLOB,
    UNIQUE (id, source, location, box)
);
CREATE TEMP TABLE listed_variants (
    id BLOB, source INTEGER, number INTEGER, sku BLOB, pictures TEXT, metadata TEXT, PRIMARY KEY (id, source, number)
) WITHOUT ROWID;
-- Rows that repeat a listed picture, or name none, wait here until all their product's rows are known.
CREATE TEMP TABLE repeats (id BLOB, row INTEGER, location BLOB, box TEXT, sku BLOB, metadata TEXT, captions TEXT);
CREATE TEMP TRIGGER repeated BEFORE UPDATE OF row ON listed BEGIN
    INSERT INTO repeats VALUES (old.id, new.row, old.location, old.box, new.sku, new.metadata, new.captions);
    SELECT RAISE(IGNORE);
END;
CREATE TEMP TABLE runs (id BLOB, entries BLOB);  -- pickled rows that have been joined already
CREATE INDEX temp.runs_by_id ON runs (id);
-- Rows that are about no listed picture, and once that is known the stored products that they are about.
CREATE TEMP TABLE loose (number INTEGER PRIMARY KEY, id BLOB, row INTEGER, sku BLOB, metadata TEXT);
CREATE TEMP TABLE loose_by_product (id BLOB, number INTEGER, sku BLOB, PRIMARY KEY (id, number)) WITHOUT ROWID;
"""


class LooseRow(NamedTuple):
    """A row that names no picture, nor does any other with its id."""

    number: int  # among such rows
    id: str  # a product's, or a variant's SKU
    row: int | None
    sku: str
    metadata: Metadata


class ListedEntries:
    """The table `listed`, with one row for each picture of each id in the order of listing, and their variants."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._sources: set[int] = set()
        connection.executescript(_DROP_TABLES + _CREATE_TABLES)

    def close(self) -> None:
        """Drop the tables."""
        self._connection.executescript(_DROP_TABLES)

    def __len__(self) -> int:
        return self._last_number("listed")

    def add(self, source: int, entries: Iterable[tuple[Entry, str | None]], *, is_delta: bool = False) -> range:
        """Add a source's entries with their files' stamps. Rows that repeat a picture of one id become its variants.

        So do rows with no picture. If their id has none at all they are `loose_rows`, whose numbers are returned.
        Entries are drawn between transactions, so a generator may use the connection to read the collection.
        """
        first_loose = self._last_number("loose") + 1
        joins_runs = not is_delta and source not in self._sources  # else the source's other rows are not at hand
        self._sources.add(source)
        writer = ListingWriter(self._connection, source, is_delta=is_delta, joins_runs=joins_runs)
        for batch in batched(entries, _ROWS_PER_TRANSACTION):
            with self._transaction():
                writer.add(batch)
        with self._transaction():
            writer.finish()
        return range(first_loose, self._last_number("loose") + 1)

    def truncate(self, size: int) -> None:
        """Forget all but the first `size` entries, as after a source that failed midway."""
        with self._transaction():
            self._connection.execute(
                "DELETE FROM listed_variants WHERE (id, source) IN (SELECT id, source FROM listed WHERE number > ?)",
                (size,),
            )
            self._connection.execute("DELETE FROM listed WHERE number > ?", (size,))
            self._connection.execute("DELETE FROM repeats")
            self._connection.execute("DELETE FROM runs")

    def read(self, *, with_variants: bool = False) -> Iterator[tuple[int, Entry, str | None]]:
        """Yield each entry in order, with its source's id before it and its stamp after it.

        Its metadata has the values of the variants that it shows, too; or `with_variants` a product's first has those.
        """
        rows = self._connection.execute(
            "SELECT source, id, location, metadata, box, captions, row, stamp FROM listed ORDER BY number"
        )
        seen: set[ProductName] = set()
        has_variants = self._connection.execute("SELECT 1 FROM listed_variants").fetchone()
        pooled_by_picture = lru_cache(maxsize=_CACHED_PRODUCTS)(self._pooled_by_picture)
        for source, name, location, metadata, box, captions, row, stamp in rows:
            entry = Entry(to_text(name), to_text(location), json.loads(metadata), box, tuple(json.loads(captions)), row)
            product = ProductName(name, source)
            if has_variants and not with_variants:
                entry.metadata.update(pooled_by_picture(product).get((entry.location, box), {}))
            elif has_variants and product not in seen:
                seen.add(product)
                entry = entry._replace(variants=tuple(row.as_listed() for row in self.read_product(product).variants))
            yield source, entry, stamp

    def read_product(self, name: ProductName) -> Product:
        """Return a listed product."""
        return read_listed_product(self._connection, name)

    def replace_metadata(self, name: ProductName, product: Product) -> None:
        """Give a product's listed pictures other metadata."""
        replace_listed_metadata(self._connection, name, product.pictures)

    def loose_rows(self, numbers: range) -> Iterator[LooseRow]:
        """Yield some of the rows that have no picture, and whose id has none in their listing."""
        statement = "SELECT * FROM loose WHERE number >= ? AND number < ?"
        return itertools.starmap(_loose_row, self._connection.execute(statement, (numbers.start, numbers.stop)))

    def sorted_by_product(self, found: Iterable[tuple[bytes, int, str]]) -> Iterator[tuple[bytes, LooseRow]]:
        """Take a product's id, a loose row's number and a SKU for it, many times. Yield those rows by product."""
        self._connection.execute("DELETE FROM loose_by_product")
        for batch in batched(found, _ROWS_PER_TRANSACTION):
            rows = [(product_id, number, to_blob(sku)) for product_id, number, sku in batch]
            self._connection.executemany("INSERT INTO loose_by_product VALUES (?, ?, ?)", rows)
        statement = """SELECT found.id, number, loose.id, row, found.sku, metadata
            FROM loose_by_product AS found CROSS JOIN loose USING (number) ORDER BY found.id, number"""
        for product_id, *row in self._connection.execute(statement):
            yield product_id, _loose_row(*row)

    def first_repeated_row(self, source: int, row_count: int) -> int | None:
        """Return the first of a source's rows, counted from 1, that repeats an earlier one's picture."""
        (listed_count,) = self._connection.execute("SELECT count(*) FROM listed WHERE source = ?", (source,)).fetchone()
        if listed_count == row_count:
            return None
        statement = "SELECT row FROM listed WHERE source = ? ORDER BY number"
        with closing(self._connection.execute(statement, (source,))) as rows:
            for expected, (row,) in enumerate(rows, 1):
                if row != expected:
                    return expected
        return int(listed_count) + 1

    def _pooled_by_picture(self, name: ProductName) -> dict[Picture, Metadata]:
        product = self.read_product(name)
        if not product.variants:
            return {}
        own_pictures = [encode_pictures(variant.pictures) for variant in product.variants]
        variants = [variant.metadata for variant in product.variants]
        shown = shown_variants(product.pictures, own_pictures, variants, list(range(len(variants))))
        return {picture: shown(number).pooled for number, picture in enumerate(product.pictures)}

    def _last_number(self, table: str) -> int:
        return int(self._connection.execute(f"SELECT coalesce(max(number), 0) FROM {table}").fetchone()[0])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN")
            yield


@contextmanager
def standalone_entries() -> Iterator[ListedEntries]:
    """Yield an empty `ListedEntries` that belongs to no collection."""
    with closing(sqlite3.connect("", isolation_level=None, check_same_thread=False)) as connection:
        connection.text_factory = to_text
        try:
            yield ListedEntries(connection)
        except sqlite3.OperationalError as error:
            raise LookalikeError(f"{error}. The disk for temporary files may be full") from None


def _loose_row(number: int, name: bytes, row: int | None, sku: bytes, metadata: str) -> LooseRow:
    return LooseRow(number, to_text(name), row, to_text(sku), json.loads(metadata))
