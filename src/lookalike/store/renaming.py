"""Give stored items the ids that their source lists their pictures under today, in the tables of staging.py."""

from lookalike.store import items, variants
from lookalike.store.database import Database
from lookalike.store.products import ProductName

# Where several products share a picture, its items are paired in order with its entries that have no item.
_CREATE_ENTRIES = """
CREATE TEMP TABLE by_picture (
    location BLOB, box TEXT, place INTEGER, id BLOB, key INTEGER, PRIMARY KEY (location, box, place)
) WITHOUT ROWID
"""
_FILL_ENTRIES = """
INSERT INTO by_picture
SELECT location, box, row_number() OVER (PARTITION BY location, box ORDER BY key IS NOT NULL, number), id, key
FROM listed LEFT JOIN items USING (id, source, location, box) WHERE +source = ?
"""
_CREATE_RENAMED = "CREATE TEMP TABLE renamed (key INTEGER PRIMARY KEY, old_id BLOB, new_id BLOB, is_merged INTEGER)"
_FILL_RENAMED = """
INSERT INTO renamed SELECT old.key, old.id, coalesce(paired.id, first.id), paired.id IS NULL
FROM (
    SELECT key, id, location, box, row_number() OVER (PARTITION BY location, box ORDER BY key) AS place FROM items
    WHERE source = ?1 AND (NOT ?2 OR id = location) AND NOT EXISTS (
        SELECT 1 FROM listed
        WHERE (listed.id, listed.source, listed.location, listed.box) = (items.id, ?1, items.location, items.box)
    )
) AS old
CROSS JOIN by_picture AS first ON (first.location, first.box, first.place) = (old.location, old.box, 1)
LEFT JOIN by_picture AS paired
    ON (paired.location, paired.box, paired.place) = (old.location, old.box, old.place) AND paired.key IS NULL
"""
_MERGED_KEYS = """
SELECT renamed.key, kept.key FROM renamed CROSS JOIN items AS merged USING (key) CROSS JOIN items AS kept
ON (kept.id, kept.source, kept.location, kept.box) = (new_id, merged.source, merged.location, merged.box)
WHERE is_merged
"""


def rename_items(db: Database, source: int, *, only_path_ids: bool) -> int:
    """Rename a source's items, which keep their keys, and return how many they were.

    Items that have become the same picture of one product are merged, and the one that stays gets their marks.
    """
    db.execute(_CREATE_ENTRIES)
    db.execute(_FILL_ENTRIES, (source,))
    db.execute(_CREATE_RENAMED)
    db.execute(_FILL_RENAMED, (source, only_path_ids))
    db.execute("DROP TABLE by_picture")
    db.execute("UPDATE items SET id = new_id FROM renamed WHERE items.key = renamed.key AND NOT is_merged")
    merged = db.execute(_MERGED_KEYS).fetchall()
    if merged:
        _move_marks(db, dict(merged))
        items.remove_items(db, [key for key, _ in merged])
    if variants.has_variants(db):
        old_ids = db.execute("SELECT DISTINCT old_id FROM renamed").fetchall()
        variants.follow_removals(db, (ProductName(old_id, source) for (old_id,) in old_ids))
    number = int(db.one("SELECT count(*) FROM renamed"))
    db.execute("DROP TABLE renamed")
    return number


def _move_marks(db: Database, kept_keys: dict[int, int]) -> None:
    db.connection.create_function("kept_key", 1, lambda key: kept_keys.get(key, key), deterministic=True)
    db.execute(
        """UPDATE OR REPLACE marks
        SET first = min(kept_key(first), kept_key(second)), second = max(kept_key(first), kept_key(second))
        WHERE (kept_key(first), kept_key(second)) != (first, second) AND kept_key(first) != kept_key(second)"""
    )
    db.execute(
        """UPDATE OR REPLACE lessons SET query = kept_key(query), item = kept_key(item)
        WHERE (kept_key(query), kept_key(item)) != (query, item) AND kept_key(query) != kept_key(item)"""
    )
