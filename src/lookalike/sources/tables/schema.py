"""Infer a table's schema: the types of all its columns together, given those that its source already has."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from lookalike.errors import SourceError, UsageError
from lookalike.filtering.columns import Column
from lookalike.images.boxes import Box
from lookalike.progress import log
from lookalike.sources.tables.cells import Cell
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.layouts import Layout
from lookalike.sources.tables.options import DECIMALS, TableOptions
from lookalike.sources.tables.type_inference import NOTATIONS, TypeInferrer, cell_parser, parse_each_way

ColumnBatch: TypeAlias = Sequence[Sequence[Cell]]  # some rows' cells, column by column

_CACHED_VALUES = 500_000  # shared among the columns, so that a repeated value is not parsed again


@dataclass(frozen=True, slots=True)
class Field:
    """A column of metadata."""

    position: int
    name: str
    column: Column
    parse: Callable[[Cell], Any]  # from a cell that is not empty to its value, or to None


@dataclass(frozen=True)
class Schema:
    """How to parse a table's cells."""

    fields: list[Field]
    box_decimal: str | None  # the notation of the boxes' corners, if that is known

    def parse_box(self, corners: Sequence[Cell]) -> str:
        """Return a box as it is stored, or the empty text for none. Raises UsageError for a wrong one."""
        if all(corner == "" for corner in corners):
            return ""
        return str(Box.of([self._parse_corner(corner) for corner in corners]))

    def _parse_corner(self, corner: Cell) -> Any:
        values = _corner_values(corner)
        if not values:
            return corner
        if self.box_decimal in values:
            return values[self.box_decimal]
        if len(set(values.values())) > 1:
            meanings = " or ".join(map(str, values.values()))
            raise UsageError(f"the box's {corner!r} may be {meanings}. Give --decimal point or --decimal comma")
        return next(iter(values.values()))


def infer_schema(
    table_name: str,
    layout: Layout,
    batches: Iterable[ColumnBatch],
    options: TableOptions,
    *,
    delimiter: str = "",
    known_columns: Mapping[str, Column] | None = None,
    is_delta: bool = False,
) -> Schema:
    """Infer the type of each column of metadata from all of its cells.

    `known_columns` are those that the source already has: their spelling stays, and a delta must fit their types.
    """
    known_columns = known_columns or {}
    cache_size = _CACHED_VALUES // (len(layout.metadata) + 1)
    inferrers, box_inferrer = _scan_columns(layout, batches, cache_size)
    certain = {one.notations[0] for one in (*inferrers.values(), box_inferrer) if len(one.notations) == 1}
    table_locale = _Locale(options, certain, delimiter)
    known_names = {normalise_name(name): name for name in known_columns}

    fields = []
    for position, inferrer in inferrers.items():
        header_name = layout.metadata[position]
        name = known_names.get(normalise_name(header_name), header_name)
        known = known_columns.get(name)
        if position in layout.always_lists:
            column = Column("list")
        else:
            column = inferrer.infer(table_locale.preferred_notations(inferrer, known))
        if column.why_text and inferrer.notations:
            log.warning("%s: %s is kept as text, since %s", table_name, name, column.why_text)
        if known:
            column = _reconcile(f"{table_name}: {name}", column, known, inferrer, is_delta=is_delta)
        fields.append(Field(position, name, column, cell_parser(column, cache_size)))
    box_column = box_inferrer.infer(table_locale.preferred_notations(box_inferrer, known=None))
    return Schema(fields, box_decimal=box_column.reading)


def _scan_columns(
    layout: Layout, batches: Iterable[ColumnBatch], cache_size: int
) -> tuple[dict[int, TypeInferrer], TypeInferrer]:
    """Return an inferrer for each column of metadata, and one for the four columns of the box together."""
    inferrers = {
        position: TypeInferrer(() if position in layout.always_text else NOTATIONS, cache_size)
        for position in layout.metadata
    }
    box_inferrer = TypeInferrer(DECIMALS, cache_size)
    for columns in batches:
        for position, inferrer in inferrers.items():
            inferrer.update(columns[position])
        boxes = zip(*(columns[position] for position in layout.box), strict=True)
        box_inferrer.update(corner for box in boxes for corner in box if _corner_values(corner))
    return inferrers, box_inferrer


def _corner_values(corner: Cell) -> dict[str, Any]:
    """Return what a corner is with a decimal point, and with a decimal comma."""
    if isinstance(corner, str) and (corner.isdecimal() or not corner):
        return {}  # it says nothing of the table's notation, and nearly all are such
    return parse_each_way(corner, DECIMALS)


@dataclass(frozen=True)
class _Locale:
    """The evidence on how a table writes numbers and dates. A column with no doubt speaks for the others."""

    options: TableOptions
    certain: set[str]  # notations that are the only one to fit some column
    delimiter: str

    def preferred_notations(self, inferrer: TypeInferrer, known: Column | None) -> list[str | None]:
        preferred = [self.options.decimal, self.options.date_order]
        shown_by_other_columns = self.certain.intersection(inferrer.notations)
        if len(shown_by_other_columns) == 1:
            preferred += shown_by_other_columns
        if known:
            preferred.append(known.reading)
        # 1.234 has a decimal point, unless semicolons between the cells suggest a locale with a decimal comma.
        if inferrer.ambiguous and "," not in str(inferrer.ambiguous) and self.delimiter != ";":
            preferred.append("point")
        return preferred


def _reconcile(subject: str, inferred: Column, known: Column, inferrer: TypeInferrer, *, is_delta: bool) -> Column:
    """Return a column's type, given the one that the source's other rows have."""
    if is_delta and known.type in ("text", "list") and inferred.type != "list":
        return known
    is_empty = bool(inferrer.notations) and not inferrer.has_values and not inferrer.has_lists
    if is_empty and known.type != "text":
        return known
    if is_delta and inferred.type not in (known.type, "list"):
        reason = inferred.why_text or f"this table's values are {inferred.type}"
        raise SourceError(f"{subject} is a {known.type} column in this source, but {reason}")
    if known.type != "text" and inferred.why_text and not inferrer.notations:
        log.warning("%s was a %s column, and is now text, since %s", subject, known.type, inferred.why_text)
    return inferred
