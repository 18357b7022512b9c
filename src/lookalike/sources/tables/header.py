"""Compare column names, and find a table's header among its first rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lookalike.errors import UsageError
from lookalike.filtering.text import fold
from lookalike.sources.tables.cells import Cell
from lookalike.sources.tables.layouts import PLAIN, Layout, recognise_layout
from lookalike.sources.tables.options import TableOptions

MAX_COLUMNS = 2_000
MAX_HEADER_ROW = 50  # the header is looked for this far down

SKU_NAMES = "(variant_|product_|item_|seller_)?sku(_?(id|code))?"
ID_NAMES = (  # for a table that has no column `id`. A product's key comes before a variant's
    "(product|item|article|listing)_?id",
    "(url_)?handle",
    SKU_NAMES,
    "(product|item|article|part|stock)_?(code|number|no|nr)\\.?|artikelnummer|asin",
)

_ID_COLUMN = re.compile("|".join(("id", *ID_NAMES)))
_PICTURE_COLUMN = re.compile(
    r"(?:additional_?)?(?P<stem>(?:image|img|picture|photo|file)_?(?:url|link|path|name|src|file)?|path|url)s?_?\d*"
)
_TEMPLATE_FIELD = re.compile(r"\{([^{}]+)\}")


class HeaderScore(NamedTuple):
    """How much a row looks like a header. A greater score is a better one."""

    has_picture_column: bool
    has_only_id_column: bool  # as a delta may
    width: int  # in cells that are not empty


class HeaderRow(NamedTuple):
    """The row that looks most like a header."""

    position: int
    score: HeaderScore


class PathTemplate(NamedTuple):
    """A template such as `images/{id}.jpg`, which has a literal before, between and after its columns."""

    literals: list[str]
    columns: list[str]


def normalise_name(name: str) -> str:
    """Return a column's name as it is compared: in one letter case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s_-]+", "_", fold(name).strip())


def parse_template(template: str) -> PathTemplate:
    """Split a path template at the columns that it names in braces."""
    parts = _TEMPLATE_FIELD.split(template)
    parsed = PathTemplate(literals=parts[::2], columns=parts[1::2])
    has_stray_brace = any("{" in literal or "}" in literal for literal in parsed.literals)
    if has_stray_brace or not parsed.columns:
        raise UsageError(f"the path template {template!r} must name a column in braces, like images/{{id}}.jpg")
    return parsed


def picture_column_stem(name: str) -> str | None:
    """Return what `image`, `image_2` and `additional_image` have in common, or None if pictures have no such name."""
    match = _PICTURE_COLUMN.fullmatch(normalise_name(name))
    return match["stem"].replace("_", "") if match else None


def is_picture_column(name: str, options: TableOptions) -> bool:
    """Return whether a column of this name may hold, or may help to build, a picture's location."""
    given = parse_template(options.path_template).columns if options.path_template else options.path_column
    if given:
        return normalise_name(name) in map(normalise_name, given)
    return picture_column_stem(name) is not None


def header_layout(names: Sequence[str], options: TableOptions) -> Layout:
    """Return the layout that the options name, else the one that these columns show."""
    return recognise_layout([normalise_name(name) for name in names], options.layout)


def find_header(top_rows: Sequence[Sequence[Cell]], options: TableOptions) -> HeaderRow:
    """Find the first row that names the picture's column, or has the columns of a shop's layout.

    A row of one or two cells may be a title ("Photos") or a note ("Path: C:"), so a wider one after it wins.
    If no row names the picture's column, one that names the id is taken, and else the widest, for the error to quote.
    """
    best = HeaderRow(0, HeaderScore(has_picture_column=False, has_only_id_column=False, width=0))
    for position, cells in enumerate(top_rows):
        names = [str(cell) for cell in cells[:MAX_COLUMNS] if str(cell).strip()]
        score = _score(names, options)
        if score > best.score:
            best = HeaderRow(position, score)
        if score.has_picture_column and score.width > 2:
            break
    return best


def _score(names: Sequence[str], options: TableOptions) -> HeaderScore:
    normalised = [normalise_name(name) for name in names]
    if any(is_picture_column(name, options) for name in names) or recognise_layout(normalised) is not PLAIN:
        return HeaderScore(has_picture_column=True, has_only_id_column=False, width=len(names))
    has_id = any(map(_ID_COLUMN.fullmatch, normalised)) or normalise_name(options.id_column or "") in normalised
    return HeaderScore(has_picture_column=False, has_only_id_column=has_id and len(names) > 1, width=len(names))
