"""Turn the sources that `index` is given into paths and streams of records."""

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lookalike.errors import SourceError, UsageError
from lookalike.images.formats import STORES, accent_spellings, is_object, is_web
from lookalike.sources import locations
from lookalike.sources.tables.cells import is_picture
from lookalike.sources.vectors import holds_vectors

_DATA_FRAME_METHODS = ("itertuples", "iter_rows", "to_batches")  # of pandas, Polars and Arrow


def normalise_sources(sources: Sequence[Any]) -> list[Any]:
    """Return each source as a path, which is a str, or as something with rows: records, a data frame or vectors.

    A list of paths is unpacked. Single records and pictures in memory are gathered into one list, which comes last.
    """
    targets: list[Any] = []
    single_rows = []
    for source in sources:
        if isinstance(source, str | os.PathLike):
            targets.append(os.fsdecode(source))
        elif holds_vectors(source) or any(hasattr(source, method) for method in _DATA_FRAME_METHODS):
            targets.append(source)
        elif is_picture(source) or isinstance(source, Mapping):
            single_rows.append(source)
        elif isinstance(source, Iterable):
            targets += _normalise_iterable(source)
        else:
            raise UsageError(f"a source is a path, a data frame, records or pictures, not {source!r:.80}")
    if single_rows:
        targets.append(single_rows)
    return targets


def absolute_location(path: str) -> str:
    """Return a path or an object's address as it is stored. A file keeps its own name even if it is a link."""
    if is_object(path):
        return locations.resolve(path)
    if is_web(path):
        raise SourceError(f"{path} is a web address. Download a table first; its pictures may be URLs")
    if scheme := re.match(r"([\w+:]{2,40})://", path):
        raise SourceError(f"{scheme[0]} is not read. The object stores are {'://, '.join(STORES)}://")
    path = os.path.expanduser(path)
    on_disk = next(filter(os.path.lexists, accent_spellings(path)), path)
    folder, name = os.path.split(on_disk)
    return os.path.join(os.path.realpath(folder), name)


def _normalise_iterable(source: Iterable[Any]) -> list[Any]:
    """Tell paths from records by the first element, and draw no more of the records than that."""
    rest = iter(source)
    first = list(itertools.islice(rest, 1))
    elements = itertools.chain(first, rest)
    if first and isinstance(first[0], str | os.PathLike):
        return normalise_sources(list(elements))
    return [elements]
