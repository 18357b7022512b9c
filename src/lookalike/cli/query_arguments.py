"""Read queries from the command line or from a file: text or picture, and weight."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import IO

from lookalike.errors import PictureError, SourceError, UsageError
from lookalike.images.decoding import read_picture
from lookalike.images.formats import extension, is_object, is_picture_name
from lookalike.search.queries import Query, Subject
from lookalike.sources.hosts import host_of
from lookalike.sources.locations import open_binary, resolve, translate_read_errors
from lookalike.sources.reader import ContentReader
from lookalike.sources.tars import is_url_or_member

MAX_STREAM_BYTES = 256 * 1024**2
_WEIGHTED = re.compile(r"(.+)\^([-+]?(?:\d{1,9}(?:[.,]\d{1,30})?|\.\d{1,30}))", re.DOTALL)


def parse_term(term: str) -> Query:
    """Read one query. `red shoes^2` and `photo.jpg^0.5` carry a weight, unless a file has that very name."""
    weighted = None if os.path.lexists(term) else _WEIGHTED.fullmatch(term)
    if not weighted:
        return Query(_subject(term))
    subject, weight = weighted.groups()
    if "," in weight:
        raise UsageError(f"a weight has a decimal point, like ^{weight.replace(',', '.')}. --text takes any words")
    return Query(_subject(subject), float(weight))


def read_queries(path: str) -> tuple[list[str], Iterable[Query]]:
    """Return a file's queries with their names: its ready vectors, its table's rows, or its lines."""
    from lookalike.sources.tables.formats import is_table_name
    from lookalike.sources.vectors import holds_vectors, open_vectors, unit_blocks

    if holds_vectors(path):
        ready = open_vectors(path)
        names = [str(record.get("id", number)) for number, record in enumerate(ready.records())]
        return names, (Query(vector) for block, _ in unit_blocks(ready) for vector in block)
    if is_table_name(path) and extension(path) != ".txt":
        names, terms = _table_terms(path)
    else:
        names = terms = _lines(path)
    if not terms:
        raise SourceError(f"{path} has no queries")
    return names, map(parse_term, terms)


def _lines(path: str) -> list[str]:
    with translate_read_errors(path), nullcontext(sys.stdin.buffer) if path == "-" else open_binary(path) as file:
        content = _read_stream(path, file)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeError:
        raise SourceError(f"{path} is not UTF-8 text with a query on each line, a table or a file of vectors") from None
    return list(filter(None, map(str.strip, text.splitlines())))


def _table_terms(path: str) -> tuple[list[str], list[str]]:
    """Return the names and the terms of the column `query`. A term's name is its row's `id`, else itself."""
    from lookalike.sources.tables.header import normalise_name
    from lookalike.sources.tables.options import TableOptions
    from lookalike.sources.tables.readers import TableReader

    reader = TableReader(path, TableOptions(path_column=["query"]), str)
    rows = [cells for _, cells in reader.rows()]
    header = list(map(normalise_name, reader.header))
    if "query" not in header:
        raise SourceError(f"{path} has no column `query`. Add that header, or give a .txt with a query on each line")
    records = [dict(zip(header, map(str, cells), strict=False)) for cells in rows]
    if overlong := next((cells for cells in rows if any(cells[len(header) :])), None):
        raise SourceError(f"{path}: the row of {overlong[0]!r:.80} has more cells than headers. It may lack its quotes")
    records = [record for record in records if record.get("query")]
    return [record.get("id") or record["query"] for record in records], [record["query"] for record in records]


def _subject(term: str) -> Subject:
    if term == "-":
        return _piped_picture("standard input", sys.stdin.buffer)
    path = os.path.expanduser(term)
    if is_url_or_member(path):
        return _fetch(resolve(path) if is_object(path) else path)
    if is_picture_name(term):
        if not os.path.lexists(path):
            raise PictureError(f"{term}: not found. To search for these very words, give them to --text")
        return Path(path)
    if not os.path.exists(path):
        return term
    is_a_word = os.path.basename(term) == term and not extension(term)
    if os.path.isdir(path):
        if is_a_word:
            return term
        raise UsageError(f"{term} is a folder. To search within it, add --where 'path under {term}'")
    if is_a_word and not _is_picture(path):
        return term  # "cats" stays text beside a file called cats
    if os.path.isfile(path):
        return Path(path)
    with open(path, "rb") as pipe:  # such as the shell's <(command)
        return _piped_picture(term, pipe)


def _is_picture(path: str) -> bool:
    try:
        read_picture(path, side=32)
    except PictureError:
        return False
    return True


def _read_stream(name: str, stream: IO[bytes]) -> bytes:
    data = bytearray()
    while chunk := stream.read(1024**2):
        data += chunk
        if len(data) > MAX_STREAM_BYTES:
            raise PictureError(f"{name}: over the limit of {MAX_STREAM_BYTES // 1024**2} MB")
    return bytes(data)


def _piped_picture(name: str, stream: IO[bytes]) -> bytes:
    if data := _read_stream(name, stream):
        return data
    raise PictureError(f"{name} is empty: pipe a picture in")


def _own_host(location: str) -> list[str]:
    """Allow the host of a URL that the user typed, though not where it redirects to."""
    try:
        return [host_of(location)]
    except ValueError:  # it is no URL, or fetching it says what is wrong
        return []


def _fetch(location: str) -> bytes:
    try:
        with closing(ContentReader()) as reader:
            content = reader.start(location, allowed_hosts=_own_host(location)).result()
    except PictureError as error:
        raise PictureError(f"{location}: {error}") from None
    assert content is not None  # the request had no condition
    with content.file:
        content.file.seek(0)
        return content.file.read()
