"""Write one source's entries to the temporary tables of listing.py, joining each id's rows into a product."""

import itertools
import json
import pickle
import sqlite3
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, TypeAlias

from lookalike.sources.entries import Entry
from lookalike.store.encoding import to_blob, to_json, to_text
from lookalike.store.products import Metadata, Picture, Product, ProductName, StoredVariant, without

_Stamped: TypeAlias = tuple[Entry, str | None]
_Row: TypeAlias = tuple[Any, ...]

_INSERT = """
INSERT INTO listed VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (id, source, location, box) DO UPDATE
SET row = excluded.row, metadata = excluded.metadata, captions = excluded.captions, sku = excluded.sku
"""
_INSERT_REPEAT = "INSERT INTO repeats VALUES (?, ?, ?, ?, ?, ?, ?)"
_INSERT_VARIANT = "INSERT OR REPLACE INTO listed_variants VALUES (?, ?, ?, ?, ?, ?)"
_INCOMPLETE_RUNS = """
SELECT id FROM runs GROUP BY id HAVING count(*) > 1 OR id IN (SELECT id FROM repeats)
    OR EXISTS (SELECT 1 FROM listed WHERE (listed.id, source) = (runs.id, ?) AND sku IS NOT NULL)
"""
_ROWS_OF_REPEATED_PRODUCTS = """
SELECT id, row, location, box, sku, metadata, 0 AS repeat FROM listed
WHERE id IN (SELECT id FROM repeats) AND source = ? AND sku IS NOT NULL
UNION ALL SELECT id, row, location, box, sku, metadata, rowid FROM repeats WHERE sku IS NOT NULL
ORDER BY id, row, repeat
"""


class ListingWriter:
    """Takes a source's entries in batches. Each call needs a transaction.

    A product's rows may lie anywhere, so they wait in `repeats` until the end. But mostly they follow each other, and
    such a run is joined at once, which is much quicker. Its rows are kept in `runs` in case more of them come.
    """

    def __init__(self, connection: sqlite3.Connection, source: int, *, is_delta: bool, joins_runs: bool) -> None:
        self._connection = connection
        self._source = source
        self._is_delta = is_delta
        self._joins_runs = joins_runs
        self._overridden: dict[bytes, set[str]] = {}  # by product, its columns that its variants have too

    def add(self, batch: Iterable[_Stamped]) -> None:
        """Add some entries with their files' stamps."""
        pictures: list[_Row] = []
        repeats: list[_Row] = []
        variants: list[_Row] = []
        runs: list[_Row] = []
        for name, grouped in itertools.groupby(batch, lambda stamped: stamped[0].id):
            run = list(grouped)
            product_id = to_blob(name)
            if len(run) > 1 and self._joins_runs and (product := _product_of_run(run)):
                pictures += self._pictures_of_run(product_id, run, product)
                variants += self._variant_rows(product_id, product.variants)
                runs.append((product_id, pickle.dumps([tuple(entry) for entry, _ in run])))
                continue
            for entry, stamp in run:
                _, row, location, box, sku, metadata, captions = as_repeat = _as_repeat(product_id, entry)
                if location is None:
                    repeats.append(as_repeat)
                    continue
                pictures.append((self._source, product_id, location, box, stamp, metadata, captions, row, sku))
                if entry.variants:
                    variants += self._variant_rows(product_id, self._given_variants(product_id, entry))
        self._connection.executemany(_INSERT, pictures)
        self._connection.executemany(_INSERT_REPEAT, repeats)
        self._connection.executemany(_INSERT_VARIANT, variants)
        self._connection.executemany("INSERT INTO runs VALUES (?, ?)", runs)

    def finish(self) -> None:
        """Join the rows that have waited."""
        self._drop_overridden_columns()
        self._reopen_incomplete_runs()
        self._pool_captions()
        self._join_repeats()
        self._connection.execute("DELETE FROM repeats")
        self._connection.execute("DELETE FROM runs")

    def _pictures_of_run(self, product_id: bytes, run: list[_Stamped], product: Product) -> Iterable[_Row]:
        """They have no SKU, which tells them from rows that are as they were listed."""
        first = {(entry.location, entry.box): (entry.row, stamp) for entry, stamp in reversed(run) if entry.has_picture}
        metadata = to_json(next(iter(product.pictures.values())))
        for location, box in product.pictures:
            row, stamp = first[location, box]
            yield self._source, product_id, to_blob(location), box, stamp, metadata, "[]", row, None

    def _variant_rows(self, product_id: bytes, variants: Iterable[StoredVariant]) -> list[_Row]:
        return [(product_id, self._source, number, *variant.encode()) for number, variant in enumerate(variants)]

    def _given_variants(self, product_id: bytes, entry: Entry) -> list[StoredVariant]:
        """Where a product has a column of its variants too, its value goes to those that have none."""
        columns: set[str] = set().union(*(variant.metadata for variant in entry.variants))
        defaults = {name: value for name, value in entry.metadata.items() if name in columns}
        if defaults:
            self._overridden[product_id] = set(defaults)
        return [
            StoredVariant(sku, defaults | metadata, tuple((location, entry.box) for location in locations))
            for sku, metadata, locations in entry.variants
        ]

    def _drop_overridden_columns(self) -> None:
        for product_id, columns in self._overridden.items():
            name = ProductName(product_id, self._source)
            pictures = read_listed_product(self._connection, name).pictures
            kept = {picture: without(metadata, columns) for picture, metadata in pictures.items()}
            replace_listed_metadata(self._connection, name, kept)

    def _reopen_incomplete_runs(self) -> None:
        """Let the runs whose ids have other rows too wait with those."""
        execute = self._connection.execute
        for (product_id,) in execute(_INCOMPLETE_RUNS, (self._source,)).fetchall():
            execute("DELETE FROM listed_variants WHERE (id, source) = (?, ?)", (product_id, self._source))
            for (run,) in execute("SELECT entries FROM runs WHERE id = ? ORDER BY rowid", (product_id,)).fetchall():
                rows = [_as_repeat(product_id, Entry(*fields)) for fields in pickle.loads(run)]
                self._connection.executemany(_INSERT_REPEAT, rows)

    def _pool_captions(self) -> None:
        """Give each picture the captions of all its rows."""
        rows = self._connection.execute(
            """SELECT number, listed.captions, repeats.captions FROM repeats CROSS JOIN listed USING (id, location, box)
            WHERE repeats.captions != '[]' AND source = ? ORDER BY number, repeats.rowid""",
            (self._source,),
        )
        for (number, first), repeats in itertools.groupby(rows, itemgetter(0, 1)):
            cells = [first, *(captions for _, _, captions in repeats)]
            pooled = dict.fromkeys(caption for cell in cells for caption in json.loads(cell))
            self._connection.execute("UPDATE listed SET captions = ? WHERE number = ?", (to_json(list(pooled)), number))

    def _join_repeats(self) -> None:
        execute = self._connection.execute
        statement = "SELECT DISTINCT id FROM listed_variants WHERE id IN (SELECT id FROM repeats) AND source = ?"
        with_variants = {product_id for (product_id,) in execute(statement, (self._source,))}
        repeated = execute(_ROWS_OF_REPEATED_PRODUCTS, (self._source,))
        for product_id, grouped in itertools.groupby(repeated, itemgetter(0)):
            rows = list(grouped)
            has_picture = any(location is not None for _, _, location, *_ in rows)
            if has_picture and product_id not in with_variants:
                if product := _product_of_repeats(rows, is_whole=not self._is_delta):
                    replace_listed_metadata(self._connection, ProductName(product_id, self._source), product.pictures)
                    self._connection.executemany(_INSERT_VARIANT, self._variant_rows(product_id, product.variants))
            elif self._is_delta or not has_picture:
                loose = [(product_id, row, sku, metadata) for _, row, _, _, sku, metadata, repeat in rows if repeat]
                self._connection.executemany("INSERT INTO loose VALUES (NULL, ?, ?, ?, ?)", loose)


def read_listed_product(connection: sqlite3.Connection, name: ProductName) -> Product:
    """Return a listed product."""
    return Product.decode(
        connection.execute(
            "SELECT location, box, metadata FROM listed WHERE (id, source) = (?, ?) ORDER BY number", name
        ),
        connection.execute("SELECT sku, metadata, pictures FROM listed_variants WHERE (id, source) = (?, ?)", name),
    )


def replace_listed_metadata(
    connection: sqlite3.Connection, name: ProductName, pictures: dict[Picture, Metadata]
) -> None:
    """Give a product's listed pictures other metadata."""
    rows = [(to_json(metadata), *name, to_blob(location), box) for (location, box), metadata in pictures.items()]
    connection.executemany("UPDATE listed SET metadata = ? WHERE (id, source, location, box) = (?, ?, ?, ?)", rows)


def _as_repeat(product_id: bytes, entry: Entry) -> _Row:
    return (
        product_id,
        entry.row,
        to_blob(entry.location) if entry.has_picture else None,
        entry.box,
        to_blob(entry.sku) if entry.sku else b"",
        to_json(entry.metadata),
        to_json(entry.captions) if entry.captions else "[]",
    )


def _product_of_run(run: Sequence[_Stamped]) -> Product | None:
    """Return the product of some entries that follow each other, if they have variants and nothing else to join."""
    values: list[tuple[str, Metadata]] = []  # rows with the same values count as one
    pictures: list[dict[Picture, None]] = []
    for entry, _ in run:
        if entry.captions or entry.variants:
            return None
        if (entry.sku, entry.metadata) in values:
            own = pictures[values.index((entry.sku, entry.metadata))]
        else:
            own = {}
            values.append((entry.sku, entry.metadata))
            pictures.append(own)
        if entry.has_picture:
            own[entry.location, entry.box] = None
    if len(values) == 1 or not any(pictures):
        return None
    rows = [StoredVariant(sku, metadata, tuple(own)) for (sku, metadata), own in zip(values, pictures, strict=True)]
    product = Product.from_rows(rows, is_whole=True)
    return product if product.variants else None


def _product_of_repeats(rows: Iterable[_Row], *, is_whole: bool) -> Product | None:
    """Return the product of one id's rows in `_ROWS_OF_REPEATED_PRODUCTS`, unless they all have the same values."""
    pictures: dict[tuple[bytes, str], dict[Picture, None]] = {}  # by SKU and metadata
    for _, _, location, box, sku, metadata, _ in rows:
        own = pictures.setdefault((sku, metadata), {})
        if location is not None:
            own[to_text(location), box] = None
    if len(pictures) == 1:
        return None
    parsed = json.loads(f"[{','.join([metadata for _, metadata in pictures])}]")
    distinct = [
        StoredVariant(to_text(sku), metadata, tuple(own))
        for ((sku, _), own), metadata in zip(pictures.items(), parsed, strict=True)
    ]
    return Product.from_rows(distinct, is_whole=is_whole)
