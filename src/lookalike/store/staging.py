"""Compare what sources list today with what is stored, and apply the difference to the items.

It works in temporary tables, so that memory stays flat: `listed` (see listing.py), `missing` and `outcomes`.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lookalike.sources.tars import MEMBER_STAMP_PREFIX
from lookalike.store import items, staged_variants
from lookalike.store.database import Database
from lookalike.store.encoding import to_blob, to_json, to_text
from lookalike.store.listing import ListedEntries
from lookalike.store.products import ProductName
from lookalike.store.vectors import ready_digest

URL_STAMP = "url"  # only a request tells whether the picture at a URL, or an unlisted object, changed

_DROP_TABLES = """
DROP TABLE IF EXISTS temp.missing;
DROP TABLE IF EXISTS temp.outcomes;
"""
_CREATE_TABLES = """
-- Stored items that their source no longer lists. `held` says why one stays.
CREATE TEMP TABLE missing (
    key INTEGER PRIMARY KEY, source INTEGER, id BLOB, location BLOB, box TEXT, digest BLOB,
    held TEXT, may_move INTEGER DEFAULT 1
);
CREATE INDEX temp.missing_by_digest ON missing (digest, id);
-- Whether a listed entry was added, updated or skipped. An unchanged one has no row.
CREATE TEMP TABLE outcomes (number INTEGER PRIMARY KEY, outcome TEXT);
"""

# In all these statements, a `+` before a column keeps SQLite from choosing an index by that column.
_SAME_ITEM = """(items.id, items.source, items.location, items.box)
    = (listed.id, listed.source, listed.location, listed.box)"""
_HAS_VARIANTS = "EXISTS (SELECT 1 FROM {table} AS other WHERE (other.id, other.source) = (listed.id, listed.source))"
_PENDING_PICTURES = f"""
SELECT number, listed.location, listed.box, listed.source, row, key, digest,
    iif(listed.stamp GLOB '{MEMBER_STAMP_PREFIX}*', listed.stamp, items.stamp)
FROM listed LEFT JOIN items ON {_SAME_ITEM}
WHERE number > ?1 AND listed.source NOT IN (SELECT id FROM sources WHERE kind = 'vectors')
AND (key IS NULL OR iif(listed.stamp = '{URL_STAMP}', ?2, listed.stamp IS NOT items.stamp))
ORDER BY number
"""
_FROM_PENDING_VECTORS = f"""FROM listed LEFT JOIN items ON {_SAME_ITEM}
WHERE number > ?1 AND +listed.source = ?2 AND listed.stamp IS NOT items.stamp"""


class PendingPicture(NamedTuple):
    """A listed picture that must be read, since it is new or may have changed."""

    number: int  # in the listing
    location: str
    box: str
    source: int
    row: int | None  # of its table
    key: int | None  # of its item, if it has one
    digest: bytes | None  # of its item's picture
    stamp: str | None  # its item's; but a shard's member has today's, which says where in the shard it lies


class PendingVector(NamedTuple):
    """A listed ready vector that is new, or differs from its item's."""

    number: int  # in the listing
    row: int  # in its file, from 1
    box: str
    stamp: str  # the vector's hash


class Counts(NamedTuple):
    """What became of the listed entries, but for the skipped ones."""

    added: int
    updated: int
    unchanged: int


class Staging:
    """One comparison. It belongs to the thread that makes it, and all but listing needs a write transaction."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._has_missing = False
        self._first_key = 0
        self._unlisted = Counts(0, 0, 0)  # of the items that a delta changes without naming their pictures
        self.listed = ListedEntries(db.connection)
        db.connection.executescript(_DROP_TABLES + _CREATE_TABLES)

    def close(self) -> None:
        """Drop the temporary tables."""
        self.listed.close()
        self.db.connection.executescript(_DROP_TABLES)

    # Comparing

    def reserve_keys(self) -> None:
        """Set a key aside for each listed entry, so that keys follow the listing and not the order of embedding."""
        self._first_key = items.reserve_keys(self.db, len(self.listed))

    def reserved_key(self, number: int) -> int:
        """Return the key that is set aside for a listed entry."""
        return self._first_key + number - 1

    def take_over_items(self, source: int, other: int, *, only_listed: bool) -> None:
        """Give a source the items of another: all of them, or only those that it lists too."""
        self.db.execute(
            """UPDATE OR IGNORE items SET source = ?1 WHERE source = ?2
            AND (NOT ?3 OR (id, ?1, location, box) IN (SELECT id, source, location, box FROM listed))""",
            (source, other, only_listed),
        )

    def update_metadata(self, source: int, *, only_columns: Iterable[str] | None = None) -> None:
        """Give a source's stored items their listed values. A delta changes only the columns that it has.

        A full listing replaces their variants too. A delta's products with variants are left to `ingest/deltas.py`.
        """
        parameters: list[int | str] = [source]
        if only_columns is None:
            metadata = "listed.metadata"
            captions = "listed.captions"
        else:  # to json_patch, null means that a column is to be emptied
            self.db.connection.create_function("merge_json", 2, _merge_json, deterministic=True)
            parameters.append(to_json(dict.fromkeys(only_columns)))
            patched = "json_patch(items.metadata, merge_json(?2, listed.metadata))"
            metadata = f"iif({_HAS_VARIANTS.format(table='variants')}, items.metadata, {patched})"
            captions = "iif(listed.captions = '[]', items.captions, listed.captions)"
        self.db.execute(
            f"""INSERT OR REPLACE INTO outcomes SELECT number, 'updated' FROM listed CROSS JOIN items ON {_SAME_ITEM}
            WHERE listed.source = ?1 AND (items.metadata != {metadata} OR items.captions != {captions})""",
            parameters,
        )
        self.db.execute(
            f"""UPDATE items SET (metadata, captions) = (SELECT {metadata}, {captions} FROM listed WHERE {_SAME_ITEM})
            WHERE key IN (
                SELECT key FROM outcomes CROSS JOIN listed USING (number) CROSS JOIN items ON {_SAME_ITEM}
                WHERE +listed.source = ?1
            )""",
            parameters,
        )
        if only_columns is None:
            staged_variants.replace_variants(self.db, source)

    def products_with_variants(self, source: int) -> list[ProductName]:
        """Return a source's listed products that have variants, in the listing or in the store."""
        listed, stored = (_HAS_VARIANTS.format(table=table) for table in ("listed_variants", "variants"))
        statement = f"SELECT DISTINCT id, source FROM listed WHERE source = ? AND ({listed} OR {stored})"
        return list(map(ProductName._make, self.db.execute(statement, (source,))))

    def note_updated(self, name: ProductName) -> None:
        """Count a product's listed pictures as updated."""
        statement = "INSERT OR REPLACE INTO outcomes SELECT number, 'updated' FROM listed WHERE (id, source) = (?, ?)"
        self.db.execute(statement, name)

    def count_unlisted(self, *, updated: int, unchanged: int) -> None:
        """Count items that a delta is about, though it does not name their pictures."""
        self._unlisted = Counts(0, self._unlisted.updated + updated, self._unlisted.unchanged + unchanged)

    def find_missing(self, source: int, was_scanned: Callable[[str], bool]) -> None:
        """Note a source's items that are not listed, although their locations were scanned."""
        self.db.connection.create_function("was_scanned", 1, lambda location: was_scanned(to_text(location)))
        self.db.execute(
            f"""INSERT OR IGNORE INTO missing (key, source, id, location, box, digest)
            SELECT key, source, id, location, box, digest FROM items
            WHERE source = ? AND iif(EXISTS (SELECT 1 FROM listed WHERE {_SAME_ITEM}), false, was_scanned(location))""",
            (source,),
        )
        self._has_missing = bool(self.db.one("SELECT 1 FROM missing"))
        staged_variants.align_missing_items(self.db)

    def missing_locations(self, source: int) -> Iterator[tuple[int, str]]:
        """Yield the key and location of each of a source's missing items."""
        statement = "SELECT key, location FROM missing WHERE key > ?1 AND source = ?2 ORDER BY key"
        for key, location in self.db.paginate(statement, source):
            yield key, to_text(location)

    def hold(self, key: int, reason: str, *, may_move: bool) -> None:
        """Keep a missing item from being removed. With `may_move`, it can still follow its picture to a new place."""
        self.db.execute("UPDATE missing SET held = ?, may_move = ? WHERE key = ?", (to_blob(reason), may_move, key))

    # Pictures

    def count_pending_pictures(self, *, recheck_urls: bool) -> int:
        """Count what `pending_pictures` yields."""
        return int(self.db.one(f"SELECT count(*) FROM ({_PENDING_PICTURES})", (0, recheck_urls)))

    def pending_pictures(self, *, recheck_urls: bool) -> Iterator[PendingPicture]:
        """Yield the listed pictures that are new or may have changed. The caller may commit between them."""
        for number, location, *rest in self.db.paginate(_PENDING_PICTURES, recheck_urls):
            yield PendingPicture(number, to_text(location), *rest)

    def save_item(self, picture: PendingPicture, digest: bytes, stamp: str) -> None:
        """Write the item of a picture that has been read. A missing item with the same picture has moved here."""
        if picture.key is not None:
            items.update_content(self.db, picture.key, digest, stamp)
            if digest != picture.digest:
                self._set_outcome(picture, "updated")
            return
        moved_key = self._find_moved_item(picture, digest) if self._has_missing else None
        if moved_key:
            self.db.execute("DELETE FROM missing WHERE key = ?", (moved_key,))
            self.db.execute("DELETE FROM items WHERE key = ?", (moved_key,))
        self.db.execute(
            """INSERT INTO items SELECT ?, source, id, location, box, ?, ?, metadata, captions
            FROM listed WHERE number = ?""",
            (moved_key or self.reserved_key(picture.number), digest, stamp, picture.number),
        )
        self._set_outcome(picture, "updated" if moved_key else "added")

    def skip(self, picture: PendingPicture) -> None:
        """Note that a picture cannot be read."""
        self._set_outcome(picture, "skipped")

    def _set_outcome(self, picture: PendingPicture, outcome: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (picture.number, outcome))

    def _find_moved_item(self, picture: PendingPicture, digest: bytes) -> int | None:
        """Return the key of a missing item with this picture and the same id; or, where ids are paths, any id."""
        statement = "SELECT id, location FROM listed WHERE number = ?"
        item_id, location = self.db.execute(statement, (picture.number,)).fetchone()
        same_picture = "SELECT key FROM missing WHERE digest = ? AND box = ? AND may_move"
        if item_id == location:
            key = self.db.one(f"{same_picture} AND id = location LIMIT 1", (digest, picture.box))
        else:
            key = self.db.one(f"{same_picture} AND id = ? LIMIT 1", (digest, picture.box, item_id))
        return int(key) if key else None

    # Ready vectors

    def pending_vectors(self, source: int) -> Iterator[PendingVector]:
        """Yield a source's ready vectors that are new or differ, by row. The caller may commit between them."""
        statement = f"SELECT number, row, listed.box, listed.stamp {_FROM_PENDING_VECTORS} ORDER BY number"
        return map(PendingVector._make, self.db.paginate(statement, source))

    def save_vector_items(self, source: int) -> None:
        """Write the items of all `pending_vectors`, once those vectors are stored."""
        self.db.connection.create_function("ready_digest", 2, ready_digest, deterministic=True)
        self.db.execute(
            f"INSERT OR REPLACE INTO outcomes SELECT number, iif(key, 'updated', 'added') {_FROM_PENDING_VECTORS}",
            (0, source),
        )
        reserved_key = "?3 + number - 1"
        self.db.execute(
            f"""INSERT INTO items SELECT coalesce(key, {reserved_key}), listed.source, listed.id, listed.location,
                listed.box, ready_digest({reserved_key}, listed.stamp), listed.stamp, listed.metadata, listed.captions
            {_FROM_PENDING_VECTORS} ORDER BY number
            ON CONFLICT (key) DO UPDATE SET digest = excluded.digest, stamp = excluded.stamp""",
            (0, source, self._first_key),
        )

    # Removing

    def keep_unreplaced(self, source: int, skipped_ids: Iterable[str]) -> None:
        """Let a product keep its old picture if its new one could not be read, or if its row is unusable.

        In the first case it still gets today's values.
        """
        from_skipped = """FROM listed CROSS JOIN outcomes USING (number)
            WHERE (listed.id, listed.source, outcome) = (old.id, old.source, 'skipped')"""
        unreplaced = f"SELECT key FROM missing AS old WHERE source = ? AND EXISTS (SELECT 1 {from_skipped})"
        self.db.execute(
            f"""UPDATE items AS old SET (metadata, captions) = (SELECT metadata, captions {from_skipped})
            WHERE key IN ({unreplaced})""",
            (source,),
        )
        self.db.execute(f"DELETE FROM missing WHERE key IN ({unreplaced})", (source,))
        self.db.connection.executemany(
            "DELETE FROM missing WHERE key IN (SELECT key FROM items WHERE id = ? AND source = ?)",
            ((to_blob(item_id), source) for item_id in skipped_ids),
        )

    def settle_variants(self, source: int) -> None:
        """Bring a source's variants in step with the pictures that could be read."""
        staged_variants.settle_variants(self.db, source)

    def count_held(self, source: int) -> dict[str, int]:
        """Count a source's held items, by the reason for holding them."""
        statement = "SELECT held, count(*) FROM missing WHERE source = ? AND held IS NOT NULL GROUP BY held"
        return {to_text(reason): number for reason, number in self.db.execute(statement, (source,))}

    def removable_keys(self, source: int) -> list[int]:
        """Return the keys of a source's missing items that are not held."""
        rows = self.db.execute("SELECT key FROM missing WHERE source = ? AND held IS NULL", (source,))
        return [key for (key,) in rows]

    def count_outcomes(self) -> Counts:
        """Count the listed entries by what became of them."""
        counts = dict(self.db.execute("SELECT outcome, count(*) FROM outcomes GROUP BY outcome"))
        unchanged = len(self.listed) - sum(counts.values())
        return Counts(
            added=counts.get("added", 0),
            updated=counts.get("updated", 0) + self._unlisted.updated,
            unchanged=unchanged + self._unlisted.unchanged,
        )


def _merge_json(first: str, second: str) -> str:
    return to_json(json.loads(first) | json.loads(second))
