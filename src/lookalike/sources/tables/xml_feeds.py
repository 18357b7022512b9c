"""Parse the items of an RSS or Atom feed, one at a time. No entity is expanded, and nothing is fetched."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from xml.parsers import expat

from lookalike.errors import SourceError
from lookalike.sources.tables.text_files import MAX_LINE_LENGTH

_ROOTS = ("rss", "feed", "RDF")
_ITEMS = ("item", "entry")
_MAX_DEPTH = 100


def parse_feed(blocks: Iterable[bytes | str], path: str) -> Iterator[Mapping[str, Any]]:
    """Yield each item's elements by their names without a prefix. An element that repeats gives a list."""
    handler = _FeedHandler(path)
    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = handler.start
    parser.EndElementHandler = handler.end
    parser.CharacterDataHandler = handler.add_text
    parser.EntityDeclHandler = parser.AttlistDeclHandler = handler.refuse_declaration
    unfinished_length = 0
    try:
        for number, block in enumerate(blocks):
            parser.Parse(block if number else block.lstrip())  # many shops' templates begin with an empty line
            unfinished_length = 0 if handler.records else unfinished_length + len(block)
            if unfinished_length > MAX_LINE_LENGTH:
                raise SourceError(f"{path}, line {parser.CurrentLineNumber}: over the limit of 4 MB an item")
            yield from handler.take_records()
        parser.Parse(b"", True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise SourceError(
            f"{path}, line {error.lineno}: damaged or cut-off XML ({reason}). If it is not UTF-8, give --encoding"
        ) from None
    yield from handler.take_records()
    if not handler.has_items:  # a failed export must not pass for a shop with no products
        raise SourceError(f"{path} has no items")


class _FeedHandler:
    """Gathers the items as the parser meets their elements. A nested one, such as `shipping`, gives one text."""

    def __init__(self, path: str) -> None:
        self.records: list[dict[str, Any]] = []
        self.has_items = False
        self._path = path
        self._depth = 0
        self._item_depth = 0  # 0 outside an item
        self._elements: dict[str, list[str]] = {}  # the item's values, by their names as they are written
        self._parts: list[str] = []  # of the element that is being read: the texts of those within it
        self._text: list[str] = []

    def take_records(self) -> list[dict[str, Any]]:
        records, self.records = self.records, []
        return records

    def refuse_declaration(self, name: str, *_: Any) -> None:
        raise SourceError(f"{self._path} declares {name!r} in a DOCTYPE, which is never expanded. Export it without")

    def start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise SourceError(f"{self._path} is nested too deeply")
        if self._item_depth:
            self._end_part()
            if name == "link" and attributes.get("rel", "alternate") == "alternate":
                self._text.append(attributes.get("href", ""))
        elif self._depth == 1 and _local_name(name) not in _ROOTS:
            raise SourceError(f"{self._path} is not an RSS or Atom feed: it starts with <{name}>")
        elif _local_name(name) in _ITEMS:
            self._item_depth = self._depth

    def add_text(self, text: str) -> None:
        if 0 < self._item_depth < self._depth:
            self._text.append(text)

    def end(self, name: str) -> None:
        if self._depth == self._item_depth:
            self._end_item()
        elif self._item_depth:
            self._end_part()
            if self._depth == self._item_depth + 1:
                self._elements.setdefault(name, []).append(":".join(self._parts))
                self._parts = []
        self._depth -= 1

    def _end_part(self) -> None:
        if self._text:
            if text := "".join(self._text).strip():
                self._parts.append(text)
            self._text = []

    def _end_item(self) -> None:
        record: dict[str, Any] = {}
        for name, texts in self._elements.items():
            values = list(filter(None, texts))
            local_name = _local_name(name)
            if local_name not in record or (values and name != local_name):  # `g:id` goes before Atom's `id`
                record[local_name] = values if len(values) > 1 else "".join(values)
        self.records.append(record)
        self.has_items = True
        self._item_depth = 0
        self._elements = {}


def _local_name(name: str) -> str:
    return name.rpartition(":")[2]
