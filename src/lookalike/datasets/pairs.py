"""Read tables of pairs or triplets, and turn them into classes of pictures that match."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lookalike.errors import SourceError
from lookalike.filtering.text import fold
from lookalike.results import Skipped
from lookalike.sources.entries import Entry, ListingReport
from lookalike.sources.tables.cells import SavePicture, as_text, discard_picture
from lookalike.sources.tables.entries import list_table
from lookalike.sources.tables.header import normalise_name
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.readers import TableReader

NEGATIVES_COLUMN = "rivals"  # the labels that a picture is known not to match, with spaces between

_TRIPLET = ("anchor", "positive", "negative")
_LEFT_AND_RIGHT = ("left", "right")
_PAIRS = (("path_1", "path_2"), ("path_a", "path_b"), ("path1", "path2"), _LEFT_AND_RIGHT, ("image_1", "image_2"))
_MATCH_COLUMNS = ("match", "same", "is_match")
_MATCH_VALUES = {
    **dict.fromkeys(["1", "true", "yes", "y", "same", "match"], True),
    **dict.fromkeys(["0", "-1", "false", "no", "n", "different", "no match"], False),
}


class Comparison(NamedTuple):
    """Two pictures, and whether they match."""

    first: Entry
    second: Entry
    match: bool


class _Picture(NamedTuple):
    """A node in the graph of comparisons."""

    location: str
    box: str
    split: str


def compared_columns(table: Any, options: TableOptions) -> tuple[str, ...]:
    """Return the columns of pictures if a file or a list of records holds pairs or triplets, and else none."""
    if options.path_column or options.path_template:
        return ()
    any_compared = [*_TRIPLET, *itertools.chain(*_PAIRS)]
    reader = TableReader(table, replace(options, path_column=any_compared), discard_picture)
    with suppress(SourceError):  # reading it as a plain table says why
        next(reader.rows(), None)
    names = set(map(normalise_name, reader.header))
    if names.issuperset(_TRIPLET):
        return _TRIPLET
    # `path_1` and `path_2` with a `label` are two photos of one product, but `left` and `right` can only be a pair.
    candidates = _PAIRS if names.intersection(_MATCH_COLUMNS) else (_LEFT_AND_RIGHT,)
    return next((pair for pair in candidates if names.issuperset(pair)), ())


def read_comparisons(
    table: Any, columns: tuple[str, ...], options: TableOptions, report: ListingReport, save_picture: SavePicture
) -> Iterator[Comparison]:
    """Yield one comparison for each row of a table of pairs, and two for each triplet."""
    name = table if isinstance(table, str) else "records"
    entries = list_table(
        table, replace(options, path_column=columns), report, save_picture=save_picture, is_dataset=True
    )
    for row, group in itertools.groupby(entries, lambda entry: entry.row):
        pictures = list(group)
        if len(pictures) != len(columns):
            report.skipped.append(Skipped("", f"it needs a picture in each of {', '.join(columns)}", name, row))
            continue
        if columns == _TRIPLET:
            anchor, positive, negative = pictures
            yield Comparison(anchor, positive, match=True)
            yield Comparison(anchor, negative, match=False)
            continue
        first, second = pictures
        match = fold(_first_value(first, [*_MATCH_COLUMNS, "label"]))
        if not match:
            report.skipped.append(Skipped("", "`match` is empty", name, row))
        elif match in _MATCH_VALUES:
            yield Comparison(first, second, _MATCH_VALUES[match])
        else:
            raise SourceError(f"{os.path.basename(name)}, row {row}: `match` is 1 or 0, yes or no, not {match!r}")


def _first_value(entry: Entry, columns: Iterable[str]) -> str:
    """Return the text in the first of these columns that has a value."""
    values = {normalise_name(name): value for name, value in entry.metadata.items()}
    return next((as_text(values[column]) for column in columns if column in values), "")


def as_classes(comparisons: Iterable[Comparison]) -> Iterator[Entry]:
    """Yield an entry for each picture and each class that it is in, with the labels of its known negatives."""
    nodes: dict[_Picture, int] = {}
    first_rows: dict[_Picture, int | None] = {}

    def node_of(entry: Entry) -> int:
        picture = _Picture(entry.location, entry.box, _first_value(entry, ["split"]))
        first_rows.setdefault(picture, entry.row)
        return nodes.setdefault(picture, len(nodes))

    edges = [(node_of(first), node_of(second), match) for first, second, match in comparisons]
    if not edges:
        return
    labels = _label_nodes(edges, len(nodes))
    negatives: dict[tuple[int, int], set[int]] = defaultdict(set)  # by node and label
    for first, second, match in edges:
        negatives_of_first = negatives[first, labels[first]]
        second_label = labels[first] if match else labels[second]
        negatives.setdefault((second, second_label), set())
        if not match:
            negatives_of_first.add(second_label)

    pictures = list(nodes)
    for (node, label), negative_labels in negatives.items():
        picture = pictures[node]
        metadata = {"label": str(label), NEGATIVES_COLUMN: " ".join(map(str, sorted(negative_labels)))}
        if picture.split:
            metadata["split"] = picture.split
        # With one id, two boxes of a photo would count as one product.
        item_id = f"{picture.location} {picture.box}" if picture.box else picture.location
        yield Entry(item_id, picture.location, metadata, picture.box, row=first_rows[picture])


def _label_nodes(edges: list[tuple[int, int, bool]], size: int) -> list[int]:
    """Give one label to the pictures that a chain of matches joins.

    Where a chain joins two that are said not to match, "similar" is relative there. Then each of its pictures gets a
    label of its own, which those that are said to match it will share, so a picture may be in several classes.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    firsts, seconds, matches = np.array(edges).T
    is_match = matches == 1
    graph = coo_array((matches[is_match], (firsts[is_match], seconds[is_match])), shape=(size, size))
    _, components = connected_components(graph, directed=False)
    is_contradiction = ~is_match & (components[firsts] == components[seconds])
    is_relative = np.isin(components, components[firsts[is_contradiction]])
    own_labels = size + np.arange(size)
    return list(np.where(is_relative, own_labels, components).tolist())
