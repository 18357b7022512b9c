"""Give stored items the ids that their source lists their pictures under today, in the tables of staging.py."""

from lookalike.store import items, variants
from lookalike.store.database import Database
from lookalike.store.products import ProductName

# Each item that is no longer listed under its id, with the listed entries of its picture. Where several products
# share a picture, their items and entries are paired in order.
_FIND_RENAMED = """
CREATE TEMP TABLE renamed AS
WITH old AS MATERIALIZED (
    SELECT key, id, location, box, row_number() OVER (PARTITION BY location, box ORDER BY key) AS place FROM items
    WHERE source = ?1 AND (NOT ?2 OR id = location)
    AND (id, source, location, box) NOT IN (SELECT id, source, location, box FROM listed)
), entries AS MATERIALIZED (
    SELECT listed.id, location, box, key, row_number() OVER (
        PARTITION BY location, box ORDER BY key IS NOT NULL, number
    ) AS place
    FROM listed LEFT JOIN items USING (id, source, location, box) WHERE source = ?1
)
SELECT old.key, old.id AS old_id, coalesce(paired.id, first.id) AS new_id, paired.id IS NULL AS is_merged
FROM old JOIN entries AS first ON (first.location, first.box, first.place) = (old.location, old.box, 1)
LEFT JOIN entries AS paired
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
    db.execute(_FIND_RENAMED, (source, only_path_ids))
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
