"""Read and write products' variants. A write to them counts as a change of all their product's items."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lookalike.filtering.columns import ID, PATH, SOURCE, Value
from lookalike.filtering.text import fold
from lookalike.filtering.tree import Filter, GroupIn, Leaf, leaves
from lookalike.filtering.variants import holds, matches_metadata
from lookalike.store.database import Database
from lookalike.store.encoding import range_under, to_blob, to_json, to_text
from lookalike.store.products import (
    NO_PICTURES,
    Metadata,
    Picture,
    Product,
    ProductName,
    ShownVariants,
    decode_pictures,
    encode_pictures,
    shown_variants,
)

# Logs the items of the products that a statement selects, as (id, source), as changed.
LOG_PRODUCTS = """INSERT INTO changes SELECT key, (SELECT sequence FROM state) FROM items WHERE (id, source) IN ({})
ON CONFLICT (key) DO UPDATE SET sequence = excluded.sequence"""
_HAS_ITEMS = "EXISTS (SELECT 1 FROM items WHERE (items.id, items.source) = (variants.id, variants.source))"


def has_variants(db: Database) -> bool:
    """Return whether any product has variants."""
    return bool(db.one("SELECT 1 FROM variants"))


def read_shown_variants(db: Database, keys: Sequence[int], where: Filter) -> dict[int, ShownVariants]:
    """Return, for those of the items whose products have variants, the ones that they show and that pass."""
    if not has_variants(db):
        return {}
    wanted = set(keys)
    statement = """SELECT DISTINCT id, source FROM items WHERE key IN (SELECT value FROM json_each(?))
        AND EXISTS (SELECT 1 FROM variants WHERE (variants.id, variants.source) = (items.id, items.source))"""
    shown: dict[int, ShownVariants] = {}
    for name in db.execute(statement, (to_json(keys),)).fetchall():
        shown |= _shown_in_product(db, ProductName(*name), wanted, where)
    return shown


def _shown_in_product(db: Database, name: ProductName, wanted: set[int], where: Filter) -> dict[int, ShownVariants]:
    pictures = _read_pictures(db, name)
    statement = "SELECT metadata, pictures FROM variants WHERE (id, source) = (?, ?) ORDER BY number"
    stored, own_pictures = zip(*db.execute(statement, name), strict=True)
    variants: list[Metadata] = json.loads(f"[{','.join(stored)}]")
    shown = shown_variants(pictures, own_pictures, variants, _passing_variants(name, pictures, variants, where))
    return {item.key: shown(number) for number, item in enumerate(pictures.values()) if item.key in wanted}


class _Item(NamedTuple):
    key: int
    metadata: str  # JSON


def _read_pictures(db: Database, name: ProductName) -> dict[Picture, _Item]:
    rows = db.execute("SELECT location, box, key, metadata FROM items WHERE (id, source) = (?, ?) ORDER BY key", name)
    return {(to_text(location), box): _Item(key, metadata) for location, box, key, metadata in rows}


def _passing_variants(
    name: ProductName, pictures: dict[Picture, _Item], variants: list[Metadata], where: Filter
) -> list[int]:
    """Return the numbers of the variants that meet the conditions on their columns. The items answer for the rest."""
    columns: set[str] = set().union(*variants) if where else set()
    conditions = [
        child
        for child in where.root.children
        if any(columns.intersection(leaf.field.spellings) for leaf in leaves(child))
    ]
    if not conditions:
        return list(range(len(variants)))

    def holds_for_product(leaf: Leaf) -> bool:
        if not leaf.field.is_built_in:
            return any(matches_metadata(leaf, json.loads(item.metadata)) for item in pictures.values())
        product_id = to_text(name.id)
        values: dict[object, list[Value]] = {
            ID: [product_id if isinstance(leaf, GroupIn) else fold(product_id)],
            SOURCE: [name.source],
            PATH: [location for location, _ in pictures if location],
        }
        return any(map(leaf.matches, values[leaf.field]))

    of_product = {
        id(leaf): holds_for_product(leaf)
        for child in conditions
        for leaf in leaves(child)
        if columns.isdisjoint(leaf.field.spellings)
    }

    def passes(variant: Metadata) -> bool:
        def leaf_holds(leaf: Leaf) -> bool:
            return of_product[id(leaf)] if id(leaf) in of_product else matches_metadata(leaf, variant)

        return all(holds(child, leaf_holds) for child in conditions)

    return [number for number, variant in enumerate(variants) if passes(variant)]


def read_product(db: Database, name: ProductName) -> Product:
    """Return a product. One that is not stored has no pictures."""
    return Product.decode(
        db.execute("SELECT location, box, metadata FROM items WHERE (id, source) = (?, ?) ORDER BY key", name),
        db.execute("SELECT sku, metadata, pictures FROM variants WHERE (id, source) = (?, ?) ORDER BY number", name),
    )


def has_product(db: Database, name: ProductName) -> bool:
    """Return whether the product has any item."""
    return bool(db.one("SELECT 1 FROM items WHERE (id, source) = (?, ?)", name))


def ids_with_sku(db: Database, source: int, sku: str) -> list[bytes]:
    """Return the ids of a source's products that have a variant with this SKU."""
    statement = f"SELECT DISTINCT id FROM variants WHERE sku = ? AND sku != x'' AND +source = ? AND {_HAS_ITEMS}"
    return [product_id for (product_id,) in db.execute(statement, (to_blob(sku), source))]


def ids_by_value(db: Database, source: int, columns: Sequence[str]) -> dict[str, list[tuple[bytes, str]]]:
    """Return a source's products by their single values in some columns: each its id, and the SKU that has the value.

    That is the value itself where it is not a variant's.
    """
    if not columns:
        return {}
    cells = """CROSS JOIN json_each(metadata) AS cell
        WHERE source = ?1 AND cell.key IN (SELECT value FROM json_each(?2)) AND cell.type != 'array'"""
    rows = db.execute(
        f"""SELECT cell.value, items.id, NULL FROM items {cells}
        UNION SELECT cell.value, variants.id, sku FROM variants {cells} AND sku != x'' AND {_HAS_ITEMS}""",
        (source, to_json(columns)),
    )
    found: dict[str, list[tuple[bytes, str]]] = {}
    for value, product_id, sku in rows:
        found.setdefault(str(value), []).append((product_id, to_text(sku) if sku else str(value)))
    return found


def save_product(db: Database, name: ProductName, before: Product, after: Product) -> int:
    """Write what differs between two states of a product, but no new item. Return how many items that changes."""
    changed_items = [
        (to_json(after.pictures[location, box]), *name, to_blob(location), box)
        for (location, box), metadata in before.pictures.items()
        if after.pictures[location, box] != metadata
    ]
    if changed_items:
        statement = "UPDATE items SET metadata = ? WHERE (id, source, location, box) = (?, ?, ?, ?)"
        db.connection.executemany(statement, changed_items)
    if after.variants == before.variants:
        return len(changed_items)
    changed_variants = [
        (*name, number, *new.encode())
        for number, (new, old) in enumerate(itertools.zip_longest(after.variants, before.variants))
        if new and new != old
    ]
    db.connection.executemany(save_variants_statement("VALUES (?, ?, ?, ?, ?, ?)"), changed_variants)
    if len(after.variants) < len(before.variants):
        db.execute("DELETE FROM variants WHERE (id, source) = (?, ?) AND number >= ?", (*name, len(after.variants)))
    db.execute(LOG_PRODUCTS.format("SELECT ?, ?"), name)
    return len(before.pictures)


def save_variants_statement(rows: str) -> str:
    """Return the statement that adds or replaces the variants of a VALUES or SELECT clause."""
    return f"""INSERT INTO variants (id, source, number, sku, pictures, metadata) {rows}
    ON CONFLICT (id, source, number)
    DO UPDATE SET (sku, pictures, metadata) = (excluded.sku, excluded.pictures, excluded.metadata)"""


def follow_removals(db: Database, names: Iterable[ProductName]) -> None:
    """Delete the variants of those products that have lost their last item. In others, some get another picture."""
    for name in names:
        if not has_product(db, name):
            db.execute("DELETE FROM variants WHERE (id, source) = (?, ?)", name)
        elif db.one("SELECT 1 FROM variants WHERE (id, source) = (?, ?)", name):
            db.execute(LOG_PRODUCTS.format("SELECT ?, ?"), name)


def rewrite_locations(db: Database, folder: str, rewrite: Callable[[str], str], source: int | None) -> None:
    """Rewrite the variants' pictures under a folder, and the ids that are such paths, as is done for the items."""
    first, last = range_under(folder)

    def moved(location: str) -> str:
        return rewrite(location) if first <= to_blob(location) <= last else location

    def moved_pictures(stored: str) -> str:
        return encode_pictures([(moved(location), box) for location, box in decode_pictures(stored)])

    db.connection.create_function("moved_id", 1, lambda blob: to_blob(moved(to_text(blob))))
    db.connection.create_function("moved_pictures", 1, moved_pictures)
    db.execute(
        f"""UPDATE OR IGNORE variants SET id = moved_id(id), pictures = moved_pictures(pictures)
        WHERE source = coalesce(?3, source) AND (id BETWEEN ?1 AND ?2 OR pictures != '{NO_PICTURES}')""",
        (first, last, source),
    )


class ProductOutline(NamedTuple):
    """A product with variants, without any of its columns."""

    item_keys: dict[Picture, int]
    variant_keys: list[int]
    own_pictures: list[str]  # of each variant, as they are stored


def read_outlines(db: Database, keys: Sequence[int] | None) -> Iterator[ProductOutline]:
    """Yield the products with variants that have one of these items, or all of them."""
    among = "?1 IS NULL"
    if keys is not None:
        among = "(id, source) IN (SELECT id, source FROM items WHERE key IN (SELECT value FROM json_each(?1)))"
    statement = f"SELECT id, source, key, pictures FROM variants WHERE {among} ORDER BY id, source, number"
    rows = db.execute(statement, (None if keys is None else to_json(keys),))
    for name, grouped in itertools.groupby(rows, lambda row: row[:2]):
        variants = list(grouped)
        items = db.execute("SELECT location, box, key FROM items WHERE (id, source) = (?, ?) ORDER BY key", name)
        if item_keys := {(to_text(location), box): key for location, box, key in items}:
            yield ProductOutline(item_keys, [row[2] for row in variants], [row[3] for row in variants])
