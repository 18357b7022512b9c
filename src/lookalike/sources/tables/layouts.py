"""Decide which of a table's columns are the pictures, the id, the box, the caption and the metadata."""

from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.errors import SourceError, suggestion
from lookalike.sources.tables.header import normalise_name, parse_template, picture_column_stem
from lookalike.sources.tables.options import TableOptions

BOX_COLUMNS = ("x_1", "y_1", "x_2", "y_2")
_COLUMNS_IN_MESSAGE = 40


@dataclass(frozen=True)
class Layout:
    """What each column is for. Columns are given by their position in the header."""

    pictures: list[int]  # the columns that hold pictures' paths, or that fill the template
    template: list[str]  # the literals before, between and after those columns. Empty without a path template
    id: int | None
    box: list[int]
    caption: int | None
    metadata: dict[int, str]  # with their names
    always_text: set[int]
    always_lists: set[int]


def detect_layout(table_name: str, header: Sequence[str], options: TableOptions, *, needs_pictures: bool) -> Layout:
    """Find the columns that the options name, and otherwise those with the usual names."""
    columns = _Columns(table_name, header)
    template = parse_template(options.path_template) if options.path_template else None
    if template:
        pictures = [columns.require(name) for name in template.columns]
    elif options.path_column:
        pictures = [columns.require(name) for name in options.path_column]
    elif needs_pictures:
        pictures = _picture_columns(columns)
    else:
        pictures = columns.present(["path"])
    box = _box_columns(columns)
    id_column = columns.given_or_usual(options.id_column, "id")
    caption = columns.given_or_usual(options.text_column, "text")
    label = columns.given_or_usual(options.label_column, "label")

    not_metadata = {id_column, *box}
    if not template:
        not_metadata.update(pictures)
    return Layout(
        pictures=pictures,
        template=template.literals if template else [],
        id=id_column,
        box=box,
        caption=caption,
        metadata={position: header[position] for position in columns.named if position not in not_metadata},
        always_text={position for position in (caption, label) if position is not None},
        always_lists={columns.require(name) for name in options.list_column},
    )


class _Columns:
    """Looks up columns' positions by name."""

    def __init__(self, table_name: str, header: Sequence[str]) -> None:
        self.table_name = table_name
        self.header = header
        self.named = [position for position, name in enumerate(header) if name]
        self._positions: dict[str, int] = {}
        for position in self.named:
            name = normalise_name(header[position])
            if name in self._positions:
                raise SourceError(f"{table_name}: two columns are called {header[position]!r}. Rename one")
            self._positions[name] = position

    def present(self, names: Sequence[str]) -> list[int]:
        return [self._positions[name] for name in names if name in self._positions]

    def require(self, name: str) -> int:
        position = self._positions.get(normalise_name(name))
        if position is None:
            hint = suggestion(name, self.header)
            raise SourceError(f"{self.table_name} has no column {name!r}. {self.describe()}{hint}")
        return position

    def given_or_usual(self, given: str | None, usual: str) -> int | None:
        return self.require(given) if given else self._positions.get(usual)

    def describe(self) -> str:
        return f"Its columns are {', '.join(filter(None, self.header[:_COLUMNS_IN_MESSAGE]))}."


def _box_columns(columns: _Columns) -> list[int]:
    box = columns.present(BOX_COLUMNS)
    if 0 < len(box) < len(BOX_COLUMNS):
        absent = ", ".join(name for name in BOX_COLUMNS if not columns.present([name]))
        raise SourceError(
            f"{columns.table_name}: a box needs the columns {', '.join(BOX_COLUMNS)}, and there is no {absent}"
        )
    return box


def _picture_columns(columns: _Columns) -> list[int]:
    """Find the picture columns, which share one stem. Among several stems, only `path` is certain."""
    by_stem: dict[str, list[int]] = {}
    for position, name in enumerate(columns.header):
        stem = picture_column_stem(name)
        if stem:
            by_stem.setdefault(stem, []).append(position)
    if "path" in by_stem:
        return by_stem["path"]
    if len(by_stem) > 1:
        by_stem.pop("url", None)  # beside another stem, it is the product's page
    candidates = list(by_stem.values())
    if len(candidates) > 1:
        names = " or ".join(columns.header[positions[0]] for positions in candidates)
        raise SourceError(f"{columns.table_name}: the picture may be in {names}. Say which with --path-column")
    if not candidates:
        raise SourceError(
            f"{columns.table_name} has no column of pictures, such as `path`. {columns.describe()} "
            "Name one with --path-column, or build it with --path-template 'images/{id}.jpg'"
        )
    return candidates[0]
