"""Which of a table's columns is the picture, the id, the box and the caption."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from lookalike.errors import SourceError, UsageError, suggestion
from lookalike.filtering.conditions import fold
from lookalike.sources.tables.options import TableOptions

BOX = ("x_1", "y_1", "x_2", "y_2")
_PICTURE = re.compile(
    r"(?:additional_?)?((?:image|img|picture|photo|file)_?(?:url|link|path|name|src|file)?|path|url)s?_?\d*"
)
_FIELD = re.compile(r"\{([^{}]+)\}")


def plain(name: str) -> str:
    """Headers are the same whatever their letter case, and with spaces or hyphens for underscores."""
    return re.sub(r"[\s_-]+", "_", fold(name).strip())


def template_parts(template: str) -> list[str]:
    """Fixed text at the even places, and column names at the odd ones."""
    parts = _FIELD.split(template)
    if len(parts) == 1 or any(brace in text for text in parts[::2] for brace in "{}"):
        raise UsageError(f"the path template {template!r} must name a column in braces, like images/{{id}}.jpg")
    return parts


def names_picture(name: str, options: TableOptions) -> bool:
    """Whether this header may be, or may help to build, the picture's location."""
    wanted = template_parts(options.path_template)[1::2] if options.path_template else options.path_column
    return plain(name) in map(plain, wanted) if wanted else bool(_PICTURE.fullmatch(plain(name)))


@dataclass(frozen=True)
class Layout:
    """Places in the header."""

    pictures: list[int]
    template: list[str | int]
    id: int | None
    box: list[int]
    text: int | None
    metadata: list[int]
    always_text: set[int]
    lists: set[int]

    @classmethod
    def of(cls, table: str, header: Sequence[str], options: TableOptions, needs_pictures: bool = True) -> "Layout":
        places: dict[str, int] = {}
        for place, name in enumerate(header):
            if name and places.setdefault(plain(name), place) != place:
                raise SourceError(f"{table}: two columns are called {name!r}. Rename one")
        listed = f"Its columns are {', '.join(filter(None, header[:40]))}."

        def find(name: str) -> int:
            if plain(name) not in places:
                raise SourceError(f"{table} has no column {name!r}. {listed}{suggestion(name, header)}")
            return places[plain(name)]

        def role(given: str | None, standard: str) -> int | None:
            return find(given) if given else places.get(standard)

        parts = template_parts(options.path_template) if options.path_template else []
        template: list[str | int] = [find(part) if n % 2 else part for n, part in enumerate(parts)]
        pictures = [find(name) for name in options.path_column]
        if not template and not pictures and needs_pictures:
            pictures = _picture_columns(table, header, listed)
        elif not template and not pictures and "path" in places:
            pictures = [places["path"]]
        box = [places[name] for name in BOX if name in places]
        if len(box) not in (0, 4):
            absent = ", ".join(name for name in BOX if name not in places)
            raise SourceError(f"{table}: a box needs the columns {', '.join(BOX)}, and there is no {absent}")
        id_place, text = role(options.id_column, "id"), role(options.text_column, "text")
        return cls(
            pictures,
            template,
            id_place,
            box,
            text,
            [place for place in places.values() if place not in (id_place, *pictures, *box)],
            {place for place in (text, role(options.label_column, "label")) if place is not None},
            {find(name) for name in options.list_column},
        )


def _picture_columns(table: str, header: Sequence[str], listed: str) -> list[int]:
    """`image`, `image_2` and `additional_image` are one kind. Of several kinds only `path` is certain."""
    kinds: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        if found := _PICTURE.fullmatch(plain(name)):
            kinds.setdefault(found[1].replace("_", ""), []).append(place)
    if len(kinds) > 1:
        kinds.pop("url", None)  # beside another kind, it is the product's page
    if "path" in kinds or len(kinds) == 1:
        return kinds.get("path") or kinds.popitem()[1]
    if kinds:
        names = " or ".join(header[places[0]] for places in kinds.values())
        raise SourceError(f"{table}: the picture may be in {names}. Say which with --path-column")
    raise SourceError(
        f"{table} has no column of pictures, such as `path`. {listed} "
        "Name one with --path-column, or build it with --path-template 'images/{id}.jpg'"
    )
