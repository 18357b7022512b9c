"""Compare the variants that a source lists in full with the stored ones, in the temporary tables of staging.py."""

from lookalike.store.database import Database
from lookalike.store.products import NO_PICTURES
from lookalike.store.variants import LOG_PRODUCTS, has_variants, save_variants_statement

_SAME_VARIANT = "(stored.id, stored.source, stored.number) = (new.id, new.source, new.number)"
_DIFFERS = "(stored.sku, stored.pictures, stored.metadata) IS NOT (new.sku, new.pictures, new.metadata)"


def replace_variants(db: Database, source: int) -> None:
    """Give a source's listed products their listed variants. A product that is not listed keeps its own."""
    if not has_variants(db) and not db.one("SELECT 1 FROM listed_variants"):
        return
    db.execute(
        """CREATE TEMP TABLE IF NOT EXISTS changed_variants
        (id BLOB, source INTEGER, number INTEGER, is_gone INTEGER)"""
    )
    db.execute(
        f"""INSERT INTO changed_variants
        SELECT new.id, new.source, new.number, false
        FROM listed_variants AS new LEFT JOIN variants AS stored ON {_SAME_VARIANT} WHERE new.source = ?1 AND {_DIFFERS}
        UNION ALL SELECT id, source, number, true FROM variants AS stored
        WHERE source = ?1 AND NOT EXISTS (SELECT 1 FROM listed_variants AS new WHERE {_SAME_VARIANT})
        AND EXISTS (SELECT 1 FROM listed WHERE (listed.id, listed.source) = (stored.id, stored.source))""",
        (source,),
    )
    db.execute(
        """DELETE FROM variants
        WHERE (id, source, number) IN (SELECT id, source, number FROM changed_variants WHERE is_gone)"""
    )
    db.execute(
        save_variants_statement(
            """SELECT id, source, number, sku, pictures, metadata
            FROM changed_variants CROSS JOIN listed_variants USING (id, source, number) WHERE true"""
        )
    )
    changed_products = "SELECT id, source FROM changed_variants"
    db.execute(LOG_PRODUCTS.format(changed_products))
    db.execute(
        f"""INSERT OR REPLACE INTO outcomes SELECT number, 'updated'
        FROM listed CROSS JOIN items USING (id, source, location, box) WHERE (id, source) IN ({changed_products})"""
    )
    db.execute("DROP TABLE changed_variants")


def align_missing_items(db: Database) -> None:
    """Give the pictures that a product with variants no longer lists its columns of today, in case they stay."""
    same_product = "(new.id, new.source) = (old.id, old.source)"
    db.execute(
        f"""UPDATE items AS old SET metadata = (SELECT metadata FROM listed AS new WHERE {same_product})
        WHERE key IN (
            SELECT key FROM missing AS old WHERE EXISTS (SELECT 1 FROM listed_variants AS new WHERE {same_product})
        )"""
    )


def settle_variants(db: Database, source: int) -> None:
    """Follow a run's embedding, which decided whether variants have their own pictures, and products any."""
    if not has_variants(db):
        return
    same_product = "(other.id, other.source) = (product.id, product.source)"
    products = """(SELECT DISTINCT id, source FROM outcomes CROSS JOIN listed USING (number)
        WHERE outcome {} AND +source = ?) AS product"""
    db.execute(
        f"""DELETE FROM variants WHERE (id, source) IN (
            SELECT id, source FROM {products.format("= 'skipped'")}
            WHERE NOT EXISTS (SELECT 1 FROM items AS other WHERE {same_product})
        )""",
        (source,),
    )
    # A picture that came after its product's others may be the own one of a variant which they showed until then.
    db.execute(
        LOG_PRODUCTS.format(
            f"""SELECT id, source FROM {products.format("!= 'skipped'")}
            WHERE (
                SELECT min(sequence) < max(sequence) FROM items AS other CROSS JOIN changes USING (key)
                WHERE {same_product}
            ) AND EXISTS (SELECT 1 FROM variants AS other WHERE {same_product} AND pictures != '{NO_PICTURES}')"""
        ),
        (source,),
    )
