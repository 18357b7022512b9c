"""Turn the rows of one product of a shop's export into entries: its own values, its pictures and its variants."""

import marshal
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lookalike.sources.entries import Entry, Variant
from lookalike.sources.tables.cells import Row, as_text
from lookalike.sources.tables.column_map import ColumnMap
from lookalike.sources.tables.product_rows import ProductRows, child_options
from lookalike.sources.tables.rows import RowParser, first_value
from lookalike.sources.tables.spool import Spool

NO_PICTURE = "no picture is named"
_NO_PARENT = "this variant's parent is not in the delta. Add its row, or give only SKUs with their stock and prices"
_YES = (1, "1")


class ProductTable:
    """A shop's export in which a product has several rows."""

    def __init__(self, spool: Spool, columns: ColumnMap) -> None:
        self._spool = spool
        self._product_rows = ProductRows(columns)

    def usable_rows(self) -> Iterator[list[Row]]:
        """Yield all the rows, and note to which product each belongs."""
        for batch in self._spool.batches():
            self._product_rows.add(batch)
            yield batch

    def entries(self, parser: RowParser) -> Iterator[Entry]:
        """Yield the entries, product by product. It follows `usable_rows`."""
        products = _ProductParser(parser)
        for indices in self._product_rows:
            yield from products.entries(self._spool.rows_at(indices))


class _Parts(NamedTuple):
    """A product's rows, by what they stand for. A row may be the product's own, a variant and a picture at once."""

    main: Row | None  # None for variants whose parent is not in the table
    variants: list[Row]
    galleries: list[Row]  # those whose pictures are the whole product's
    translations: list[Row]


class _ProductParser:
    """Parses the products of a layout in which a product has several rows."""

    def __init__(self, parser: RowParser) -> None:
        self._parser = parser
        columns = parser.columns
        layout = columns.layout
        variant_columns = columns.find(layout.variant_columns)
        self._has_parent_rows = layout.has_parent_rows
        self._parent = columns.find(layout.parent)
        self._children = columns.find(layout.children)
        self._child_sign = columns.find(layout.child_sign[0])
        self._language = columns.find(layout.language)
        self._title = self._with_roles("title")
        self._price = self._with_roles("price")
        self._variant_signs = [
            *columns.find(layout.option_values),
            *self._with_roles("sku", "price"),
        ] or variant_columns

        self._own_pictures = [position for position in columns.pictures if position in variant_columns]
        if self._has_parent_rows or (columns.template and self._own_pictures):
            self._own_pictures = columns.pictures
        self._gallery = [position for position in columns.pictures if position not in self._own_pictures]
        if self._has_parent_rows:
            self._gallery = columns.pictures
        # Where the options name only the gallery, the layout still tells which of its pictures is a variant's.
        self._chooses_from_gallery = bool(self._gallery) and not (self._own_pictures or columns.template)
        if self._chooses_from_gallery:
            self._own_pictures = [position for position in columns.layout_pictures if position in variant_columns]
        is_id_a_variants = bool(columns.ids) and columns.ids[0] in variant_columns
        self._splits_products = is_id_a_variants and not self._has_parent_rows

        self._variant_names = self._names(variant_columns)
        self._product_names = self._names(columns.find(layout.product_columns))
        self._picture_names = self._names(columns.find(layout.picture_details))
        self._published_names = self._names(columns.find(layout.published))
        self._sku_names = self._names(self._with_roles("sku"))

    def _with_roles(self, *roles: str) -> list[int]:
        return [self._parser.columns.roles[role] for role in roles if role in self._parser.columns.roles]

    def _names(self, positions: Sequence[int]) -> set[str]:
        fields = [field for field in self._parser.schema.fields if field.position in positions]
        return {name for field in fields for name in (field.name, *field.derived_columns)}

    def entries(self, rows: list[Row]) -> Iterator[Entry]:
        """Yield an entry for each of a product's pictures, or in a delta with none, for each of its variants."""
        parser = self._parser
        rows = [row for row in rows if not parser.skip_if_too_long(row)]
        if not rows:
            return
        parts = self._split_by_parent(rows) if self._has_parent_rows else self._split_by_cells(rows)
        if not parts.main and parser.is_delta:
            yield from self._without_parent(parts.variants)
            return
        translated = {number for number, _ in parts.translations}
        values = {row[0]: parser.values(row) for row in rows if row[0] not in translated}
        product = self._product_values(parts, values)
        variants = self._variants(parts, values, product)
        if variants:
            product = _without(product, self._variant_names)

        pictures: dict[str, int] = {}  # the number of the row that names each
        for number, cells in parts.galleries if self._gallery else ():
            for location in parser.locations(cells, self._gallery):
                pictures.setdefault(location, number)
        details = {location: _only(values[number], self._picture_names) for location, number in pictures.items()}
        if self._chooses_from_gallery:
            variants = [(row, _within(variant, pictures)) for row, variant in variants]
        first_number, first_cells = parts.main or parts.variants[0]
        template = Entry(self._product_id(parts), "", product, captions=parser.captions(first_cells), row=first_number)

        if not self._splits_products:
            yield from self._picture_entries(template, variants, pictures, details)
            return
        for row, variant in variants:  # the user has made each variant a product
            own = template._replace(id=parser.id(row[1]), row=row[0])
            yield from self._picture_entries(own, [(row, variant)], {} if variant.locations else pictures, details)

    def _split_by_cells(self, rows: list[Row]) -> _Parts:
        """The row with the title is the product's, and each row with an option, a SKU or a price is a variant."""
        main = next((row for row in rows if first_value(row[1], self._title) != ""), rows[0])
        in_order = [main, *(row for row in rows if row is not main)]
        variants = [row for row in in_order if first_value(row[1], self._variant_signs) != ""]
        return _Parts(main, variants or [main], in_order, translations=[])

    def _split_by_parent(self, rows: list[Row]) -> _Parts:
        """The parent's row is the product's, and the others are its variants. With no parent, each row is one."""
        originals, translations = self._split_translations(rows)
        main: Row | None
        if self._children:
            main = next((row for row in originals if first_value(row[1], self._children) != ""), originals[0])
        else:
            main = next((row for row in originals if first_value(row[1], self._parent) == ""), None)
        if any(first_value(cells, self._parent or self._children) != "" for _, cells in originals):
            return _Parts(main, [row for row in originals if row is not main], [main] if main else [], translations)
        sign = first_value(originals[0][1], self._child_sign)
        if self._parser.is_delta and sign != "" and sign == self._parser.columns.layout.child_sign[1]:
            return _Parts(None, originals, [], translations)
        is_for_sale = not self._price or any(first_value(cells, self._price) != "" for _, cells in originals)
        return _Parts(main, originals if is_for_sale else [], originals, translations)

    def _split_translations(self, rows: list[Row]) -> tuple[list[Row], list[Row]]:
        """Of the rows with one SKU, the original is the one with no language, else the first."""
        if not self._language:
            return rows, []
        originals: dict[str, Row] = {}
        for row in sorted(rows, key=lambda row: first_value(row[1], self._language) != ""):
            originals.setdefault(self._parser.sku(row[1]) or self._parser.id(row[1]), row)
        numbers = {number for number, _ in originals.values()}
        return sorted(originals.values()), [row for row in rows if row[0] not in numbers]

    def _product_id(self, parts: _Parts) -> str:
        if parts.main:
            return self._parser.id(parts.main[1])
        return as_text(first_value(parts.variants[0][1], self._parent)).removeprefix("id:")

    def _product_values(self, parts: _Parts, values: dict[int, dict[str, Any]]) -> dict[str, Any]:
        """Return the values of the product's own row, with the gaps that its other rows fill."""
        main_number, main_cells = parts.main or parts.variants[0]
        product = _without(values[main_number], self._picture_names)
        if not parts.main:
            product = _only(product, self._product_names)
        for number, _ in parts.galleries[1:]:
            if not self._product_names.isdisjoint(values[number]):
                product |= _only(values[number], self._product_names - product.keys())
        self._add_translated_titles(product, parts)
        if self._has_parent(parts):
            product |= self._parser.options(main_cells, main_cells)
            sku = self._parser.sku(main_cells)
            if sku and self._parser.columns.ids != self._with_roles("sku"):  # the column of SKUs is its variants'
                self._parser.add_option(product, "Parent SKU", [sku])
        return product

    def _has_parent(self, parts: _Parts) -> bool:
        """Return whether the product has a row of its own, which is none of its variants."""
        is_main_a_variant = bool(parts.variants) and parts.variants[0] is parts.main
        return self._has_parent_rows and parts.main is not None and not is_main_a_variant

    def _variants(
        self, parts: _Parts, values: dict[int, dict[str, Any]], product: dict[str, Any]
    ) -> list[tuple[Row, Variant]]:
        """Return the variants with their rows. One that a table repeats for each picture counts once."""
        parser = self._parser
        _, main_cells = parts.main or parts.variants[0]
        has_parent = self._has_parent(parts)
        inherited = _only(product, self._variant_names - self._sku_names) if has_parent else {}
        listed_options = child_options(first_value(main_cells, self._children))
        variants: dict[bytes, tuple[Row, Variant]] = {}
        for row in parts.variants:
            number, cells = row
            sku = parser.sku(cells)
            own_id = parser.id(cells) if has_parent else ""
            own = self._own_values(values[number], product) | parser.options(cells, main_cells)
            for name, value in listed_options.get(sku, {}).items():
                parser.add_option(own, name, [value])
            if sku and own_id not in ("", sku):  # a delta may know it by either
                parser.add_option(own, "Variation ID", [own_id])
            if inherited:
                own = _without(inherited, set(parser.unusable_columns(cells))) | own
            variant = Variant(sku or own_id, own, self._own_locations(row, parts))
            content = marshal.dumps(tuple(variant), 2)  # in later versions, equal values may give other bytes
            variants.setdefault(content, (row, variant))
        return list(variants.values())

    def _own_locations(self, row: Row, parts: _Parts) -> tuple[str, ...]:
        if not self._own_pictures or (self._has_parent_rows and row is parts.main):
            return ()
        return tuple(dict.fromkeys(self._parser.locations(row[1], self._own_pictures)))

    def _own_values(self, values: dict[str, Any], product: dict[str, Any]) -> dict[str, Any]:
        """Return those of a variant's values that are not its product's."""
        own = {}
        for name, value in values.items():
            if name in self._variant_names:
                own[name] = value
            elif name in self._product_names or name in self._picture_names or value == product.get(name):
                continue
            elif name not in self._published_names or (value not in _YES and product.get(name, 1) in _YES):
                own[name] = value
        return own

    def _add_translated_titles(self, product: dict[str, Any], parts: _Parts) -> None:
        parser = self._parser
        for _, cells in parts.translations:
            title = first_value(cells, self._title)
            language = first_value(cells, self._language)
            if title != "" and language != "" and parts.main and parser.id(cells) == parser.id(parts.main[1]):
                parser.add_option(product, f"{parser.columns.header[self._title[0]]}_{language}", [as_text(title)])

    def _without_parent(self, variants: Sequence[Row]) -> Iterator[Entry]:
        """A delta's variant is found by its SKU. Without its parent's row, it cannot say what the product's are."""
        parser = self._parser
        for number, cells in variants:
            if self._product_names or parser.columns.pictures:
                parser.skip(number, _NO_PARENT, "")
            else:
                sku = parser.sku(cells) or parser.id(cells)
                yield Entry(sku, "", parser.values((number, cells)), row=number, sku=sku, has_picture=False)

    def _picture_entries(
        self,
        template: Entry,
        variants: Sequence[tuple[Row, Variant]],
        gallery: dict[str, int],
        details: dict[str, dict[str, Any]],
    ) -> Iterator[Entry]:
        pictures = dict(gallery)
        for (number, _), variant in variants:
            for location in variant.locations:
                pictures.setdefault(location, number)
        if not pictures:
            yield from self._without_pictures(template, variants)
            return
        item_id = template.id or next(iter(pictures))
        all_variants = tuple(variant for _, variant in variants)
        for location, number in pictures.items():
            metadata = template.metadata | details[location] if details.get(location) else template.metadata
            yield Entry(item_id, location, metadata, "", template.captions, number, all_variants)
            all_variants = ()

    def _without_pictures(self, template: Entry, variants: Sequence[tuple[Row, Variant]]) -> Iterator[Entry]:
        if not (self._parser.is_delta and template.id):
            self._parser.skip(template.row or 0, NO_PICTURE, template.id)
        elif not variants:
            yield template._replace(has_picture=False)
        else:
            for (number, _), variant in variants:
                metadata = template.metadata | variant.metadata
                yield template._replace(metadata=metadata, row=number, sku=variant.sku, has_picture=False)


def _within(variant: Variant, gallery: dict[str, int]) -> Variant:
    return variant._replace(locations=tuple(location for location in variant.locations if location in gallery))


def _only(values: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in names} if names else {}


def _without(values: dict[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}
