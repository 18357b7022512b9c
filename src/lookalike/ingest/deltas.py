"""Apply a delta's rows to stored products: find the variants that each row means, and set only its columns."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lookalike.filtering.text import fold, group_key
from lookalike.filtering.variants import common_columns, varying_columns
from lookalike.ingest.delta_keys import ProductFinder, is_sku_column
from lookalike.ingest.planning import Scan
from lookalike.results import Skipped
from lookalike.sources.tables.layouts import LAYOUTS, PLAIN
from lookalike.store import variants
from lookalike.store.encoding import to_text
from lookalike.store.listing import LooseRow
from lookalike.store.products import Metadata, Picture, Product, ProductName, StoredVariant, without
from lookalike.store.staging import Staging

# These columns say how a variant is doing. Any other in which a product's variants differ says which one it is.
_STOCK_OR_PRICE = re.compile(r"stock|qty|quantit|inventor|on.?hand|availab|backorder|pric|cost|currenc|sale|discount")
_QUANTITY = re.compile(r"qty|quantity|on.?hand|available|committed|incoming")
_OPTION_VALUE = re.compile(r"option\d.value")
_STATUS = re.compile(r"status|publish|visib|active|enabled|updated|modified")


class ProductEdit:
    """A product as the rows of a table, one for each variant or else for each picture, while they are changed."""

    def __init__(self, product: Product) -> None:
        self._product = product
        self._variant_columns = product.variant_columns
        self.rows = product_rows(product)
        self._varying = varying_columns([row.metadata for row in self.rows])
        # Where it has variants, these columns stay with each picture.
        self.picture_columns = varying_columns(list(product.pictures.values())) if product.variants else set()
        self._indexes: dict[tuple[str, ...] | None, dict[Any, list[int]]] = {}  # by columns, or None for the SKU

    def with_sku(self, sku: str) -> list[int]:
        """Return the numbers of the rows with a SKU."""
        return self._index(None).get(sku, [])

    def options_among(self, changes: Sequence[Metadata]) -> set[str]:
        """Return the columns in which a delta's rows speak of several variants, though the product has one value.

        The rows differ there and one has that value; or it is a list of values that an earlier release pooled.
        """
        stored = self.rows[0].metadata
        differing = varying_columns(changes)
        return {
            name
            for change in changes
            for name, value in change.items()
            if (name in differing and stored.get(name) == value) or isinstance(stored.get(name), list)
        }

    def apply(self, change: StoredVariant, *, may_add: bool = False, also_varying: Iterable[str] = ()) -> bool:
        """Set a delta's values in the rows that it means, and return whether there were any.

        It means the rows with its SKU; else those with its options, such as a size; else those with its pictures;
        else all. With `may_add`, a SKU or options that no row has are a new variant.
        """
        values = change.metadata
        varying = self._varying.union(also_varying)
        options = tuple(name for name, value in values.items() if name in varying and _is_option(name, value))
        if change.sku and any(self._index(None)):
            numbers = self.with_sku(change.sku)
            if len(numbers) > 1:  # siblings that share a SKU are told apart by their options
                with_options = self._index(options).get(_options_of(values, options), [])
                numbers = [number for number in with_options if self.rows[number].sku == change.sku] or numbers
        elif options:
            numbers = self._index(options).get(_options_of(values, options), [])
        else:
            pictures = set(change.pictures)
            numbers = [number for number, row in enumerate(self.rows) if not pictures.isdisjoint(row.pictures)]
            self._set_for_product(numbers or range(len(self.rows)), values)
            return True
        if not numbers and not may_add:
            return False
        if numbers:
            self.set_columns(numbers, values if change.sku else without(values, options))
        else:
            numbers = [self._add(change)]
        for number in numbers:
            row = self.rows[number]
            self.rows[number] = row._replace(sku=row.sku or change.sku, pictures=change.pictures or row.pictures)
        return True

    def set_columns(self, numbers: Iterable[int], values: Metadata) -> None:
        """Set columns in some rows. A value of None empties its column."""
        values = without(values, self.picture_columns)
        for number in numbers:
            row = self.rows[number]
            merged = {name: value for name, value in (row.metadata | values).items() if value is not None}
            self.rows[number] = StoredVariant(sku_in(values) or row.sku, merged, row.pictures)

    def result(self, more_pictures: Product | None = None) -> Product:
        """Return the product as it has become. `more_pictures` is a delta's listing of it."""
        before = self._product
        listed = more_pictures.pictures if more_pictures else {}
        pictures = before.pictures | listed
        edited = Product.from_rows(self.rows, self._variant_columns, has_variants=bool(before.variants))
        if not edited.variants:
            others = common_columns([row.metadata for row in self.rows])
            return Product({picture: edited.pictures.get(picture, others) for picture in pictures}, [])
        common = without(common_columns([row.metadata for row in self.rows]), edited.variant_columns)
        for picture, metadata in pictures.items():
            metadata = before.pictures.get(picture, {}) | metadata
            pictures[picture] = common | {name: metadata[name] for name in metadata if name in self.picture_columns}
        return Product(pictures, edited.variants)

    def _set_for_product(self, numbers: Sequence[int], values: Metadata) -> None:
        """A product's own row leaves its variants' columns empty, or lists all their options. That changes neither."""
        if len(numbers) > 1:
            theirs = self._varying | self._variant_columns
            values = {
                name: value
                for name, value in values.items()
                if name not in theirs or not (value is None or isinstance(value, list))
            }
        self.set_columns(numbers, values)

    def _add(self, change: StoredVariant) -> int:
        """A new variant starts with its product's columns."""
        inherited = common_columns(list(self._product.pictures.values())) if self._product.variants else {}
        number = len(self.rows)
        self.rows.append(StoredVariant(change.sku, inherited, ()))
        self.set_columns([number], change.metadata)
        for columns, index in self._indexes.items():
            index.setdefault(self._index_key(self.rows[number], columns), []).append(number)
        return number

    def _index(self, columns: tuple[str, ...] | None) -> dict[Any, list[int]]:
        if columns not in self._indexes:
            index = self._indexes[columns] = {}
            for number, row in enumerate(self.rows):
                index.setdefault(self._index_key(row, columns), []).append(number)
        return self._indexes[columns]

    @staticmethod
    def _index_key(row: StoredVariant, columns: tuple[str, ...] | None) -> Any:
        return row.sku if columns is None else _options_of(row.metadata, columns)


def product_rows(product: Product) -> list[StoredVariant]:
    """Return a row for each variant, with its product's columns too; or else one for the pictures that agree."""
    if product.variants:
        common = common_columns(list(product.pictures.values()))
        return [StoredVariant(sku, common | metadata, pictures) for sku, metadata, pictures in product.variants]
    agreeing: dict[str, list[Picture]] = {}
    for picture, metadata in product.pictures.items():
        agreeing.setdefault(str(metadata), []).append(picture)
    rows = ((product.pictures[pictures[0]], tuple(pictures)) for pictures in agreeing.values())
    return [StoredVariant(sku_in(metadata), metadata, pictures) for metadata, pictures in rows]


def sku_in(metadata: Metadata) -> str:
    """Return the SKU among some columns, or the empty text."""
    for name, value in metadata.items():
        if is_sku_column(name) and value is not None and not isinstance(value, list):
            return str(value)
    return ""


def is_stock_or_price(column: str) -> bool:
    """Return whether a column's name says that it is about stock or a price, which each variant has of its own."""
    return bool(_STOCK_OR_PRICE.search(fold(column)))


def merge_listed_products(staging: Staging, scan: Scan) -> None:
    """Merge the products of which a delta lists pictures with the stored ones, wherever either has variants."""
    db = staging.db
    empty = dict.fromkeys(scan.report.columns)
    for name in staging.products_with_variants(scan.source.id):
        listed = staging.listed.read_product(name)
        before = variants.read_product(db, name)
        if not before.pictures:
            variants.save_product(db, name, Product({}, []), listed)
            continue
        edit = ProductEdit(before)
        rows = product_rows(listed)
        varying = varying_columns([row.metadata for row in rows])
        for row in rows:
            edit.apply(row._replace(metadata=empty | row.metadata), may_add=True, also_varying=varying)
        after = edit.result(listed)
        staging.listed.replace_metadata(name, after)
        if variants.save_product(db, name, before, after):
            staging.note_updated(name)


def apply_loose_rows(staging: Staging, scan: Scan) -> None:
    """Apply a delta's rows that name no picture. Those that mean nothing stored are reported as skipped."""
    db = staging.db
    source = scan.source.id
    stock_location = LAYOUTS.get(scan.source.layout or "", PLAIN).stock_location
    locations = [name for name in scan.report.columns if re.fullmatch(stock_location, fold(name))]
    if not any(_QUANTITY.search(fold(name)) for name in scan.report.columns):
        locations = []
    empty = dict.fromkeys(name for name in scan.report.columns if name not in locations)
    finder = ProductFinder(db, scan)

    def skip(row: LooseRow, reason: str) -> None:
        scan.report.skipped.append(Skipped("", reason, scan.table_name(row.row), row.row))

    def found_rows() -> Iterator[tuple[bytes, int, str]]:
        for row in staging.listed.loose_rows(scan.loose_rows):
            found = finder.find(row.id, row.sku)
            if not found:
                column = scan.report.roles.get("id", "id")
                skip(row, f"no product or variant has the {column} {row.id!r}")
            elif finder.is_ambiguous(found):
                first, second, *_ = dict.fromkeys(to_text(target.id) for target in found)
                skip(row, f"{row.id!r} may mean the product {first!r} or {second!r}. Give both its id and its SKU")
            else:
                skus = {target.id: target.sku for target in reversed(found)}
                yield from ((product_id, row.number, sku) for product_id, sku in skus.items())

    by_product = staging.listed.sorted_by_product(found_rows())
    for product_id, found in itertools.groupby(by_product, lambda found: found[0]):
        rows = [row for _, row in found]
        if locations:
            rows = _summed_over_locations(rows, locations)
        name = ProductName(product_id, source)
        before = variants.read_product(db, name)
        edit = ProductEdit(before)
        is_applied = False
        options = edit.options_among([row.metadata for row in rows])
        for row in rows:
            values = empty | row.metadata
            if before.variants and not row.sku:  # a product's own SKU is none of its variants'
                values = without(values, list(filter(is_sku_column, values)))
            if edit.apply(StoredVariant(row.sku, values, ()), also_varying=options):
                is_applied = True
            elif row.sku:
                skip(row, f"{to_text(product_id)!r} has no variant with the SKU {row.sku!r}")
            else:
                skip(row, f"{row.id!r} has no variant with these options. To change one's options, give its SKU")
        if is_applied:
            changed = variants.save_product(db, name, before, edit.result())
            staging.count_unlisted(updated=changed, unchanged=len(before.pictures) - changed)


def _summed_over_locations(rows: Iterable[LooseRow], locations: Sequence[str]) -> list[LooseRow]:
    """Return one row for each variant of a product, with the sums of its quantities in all the locations."""
    by_variant: dict[tuple[str, ...], dict[tuple[str, ...], LooseRow]] = {}
    for row in rows:
        options = [str(value) for name, value in row.metadata.items() if _OPTION_VALUE.fullmatch(fold(name))]
        by_variant.setdefault((row.sku, *options), {})[_options_of(row.metadata, locations)] = row
    summed = []
    for first, *others in (by_location.values() for by_location in by_variant.values()):
        values = without(first.metadata, locations)
        for name, value in (cell for row in others for cell in row.metadata.items()):
            if _QUANTITY.search(fold(name)) and isinstance(value, int | float):
                values[name] = values.get(name, 0) + value
        summed.append(first._replace(metadata=values))
    return summed


def _is_option(name: str, value: Any) -> bool:
    if value is None or isinstance(value, list):
        return False
    return not is_stock_or_price(name) and not _STATUS.search(fold(name))


def _options_of(metadata: Metadata, columns: Sequence[str]) -> tuple[str, ...]:
    return tuple(group_key(metadata.get(name, "")) for name in columns)
