"""Whether a word on the command line is text or a picture, and its weight."""

import os
import re
import sys
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import IO

from lookalike.collection.queries import Query, Subject
from lookalike.datasets.places import resolved
from lookalike.datasets.reading import Reader
from lookalike.datasets.tars import is_apart
from lookalike.errors import PictureError, SourceError, UsageError
from lookalike.images.decoding import read_picture
from lookalike.images.formats import extension, is_object, is_picture_name

MAX_STREAM_BYTES = 256 * 1024**2
_WEIGHTED = re.compile(r"(.+)\^(-?(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9}))", re.DOTALL)


def parse_term(term: str) -> Query:
    """`red shoes^2` and `photo.jpg^0.5` carry a weight, unless a file has that very name."""
    weighted = None if os.path.lexists(term) else _WEIGHTED.fullmatch(term)
    return Query(_subject(weighted[1]), float(weighted[2])) if weighted else Query(_subject(term))


def read_queries(path: str) -> tuple[list[str], Iterable[Query]]:
    """Their names, and the queries: the rows of ready vectors, or the lines of a text."""
    from lookalike.datasets.arrays import holds_vectors, open_arrays, unit_blocks

    if holds_vectors(path):
        arrays = open_arrays(path)
        names = [str(record.get("id", number)) for number, record in enumerate(arrays.records())]
        return names, (Query(vector) for block, _ in unit_blocks(arrays) for vector in block)
    try:
        text = sys.stdin.read() if path == "-" else Path(path).read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise SourceError(f"{path} is not UTF-8 text with a query on each line, or a file of vectors") from None
    lines = list(filter(None, map(str.strip, text.splitlines())))
    return lines, map(parse_term, lines)


def _subject(term: str) -> Subject:
    if term == "-":
        return _read_stream("standard input", sys.stdin.buffer)
    if is_apart(path := os.path.expanduser(term)):
        return _fetch(resolved(path) if is_object(path) else path)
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
        return _read_stream(term, pipe)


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
    if not data:
        raise PictureError(f"{name} is empty: pipe a picture in")
    return bytes(data)


def _fetch(location: str) -> bytes:
    try:
        with closing(Reader()) as reader:
            content = reader.start(location).result()
    except PictureError as error:
        raise PictureError(f"{location}: {error}") from None
    assert content is not None  # the request had no condition
    with content.file:
        content.file.seek(0)
        return content.file.read()
