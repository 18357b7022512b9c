"""Tables of pairs or triplets, as classes of pictures that match."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lookalike.errors import SourceError
from lookalike.filtering.conditions import fold
from lookalike.results import Skipped
from lookalike.sources.entries import Entry, Findings
from lookalike.sources.tables.entries import read_table
from lookalike.sources.tables.layouts import plain
from lookalike.sources.tables.options import TableOptions
from lookalike.sources.tables.readers import Grid, Keep
from lookalike.sources.tables.type_inference import as_text

TRIPLET = ("anchor", "positive", "negative")
PAIRS = (("path_1", "path_2"), ("path_a", "path_b"), ("path1", "path2"), ("left", "right"), ("image_1", "image_2"))
_VERDICT_COLUMNS = ("match", "same", "is_match")
_VERDICTS = {
    **dict.fromkeys(["1", "true", "yes", "y", "same", "match"], True),
    **dict.fromkeys(["0", "-1", "false", "no", "n", "different", "no match"], False),
}
RIVALS = "rivals"  # a column of the labels that a picture is known not to match, with spaces between


class Comparison(NamedTuple):
    first: Entry
    second: Entry
    match: bool


def comparing_columns(table: Any, options: TableOptions, keep: Keep) -> tuple[str, ...]:
    """The columns of pictures, if the file or the list of records compares pictures. Else none."""
    if options.path_column or options.path_template:
        return ()
    grid = Grid(table if isinstance(table, str) else "records", TableOptions(), keep)
    if isinstance(table, str):
        grid = Grid(table, replace(options, path_column=[*TRIPLET, *itertools.chain(*PAIRS)]), keep)
    with suppress(SourceError):  # reading it as a plain table says why
        next(grid.read_file() if isinstance(table, str) else grid.read_records(table), None)
    names = set(map(plain, grid.header))
    if names.issuperset(TRIPLET):
        return TRIPLET
    has_verdict = names.intersection(_VERDICT_COLUMNS)
    # `path_1` and `path_2` with a `label` are two photos of one product, but `left` and `right` can only be a pair.
    return next((pair for pair in PAIRS if names.issuperset(pair) and (has_verdict or pair[0] == "left")), ())


def read_comparisons(
    table: Any, columns: tuple[str, ...], options: TableOptions, findings: Findings, keep: Keep
) -> Iterator[Comparison]:
    name = table if isinstance(table, str) else "records"
    entries = read_table(table, replace(options, path_column=columns), findings, keep, {})
    for row, group in itertools.groupby(entries, lambda entry: entry.row):
        pictures = list(group)
        values = {plain(column): fold(as_text(value)) for column, value in pictures[0].metadata.items()}
        verdict = next((values[column] for column in (*_VERDICT_COLUMNS, "label") if column in values), "")
        if len(pictures) != len(columns):
            findings.skipped.append(Skipped("", f"it needs a picture in each of {', '.join(columns)}", name, row))
        elif columns == TRIPLET:
            yield from (Comparison(pictures[0], pictures[1], True), Comparison(pictures[0], pictures[2], False))
        elif not verdict:
            findings.skipped.append(Skipped("", "`match` is empty", name, row))
        elif verdict not in _VERDICTS:
            raise SourceError(f"{os.path.basename(name)}, row {row}: `match` is 1 or 0, yes or no, not {verdict!r}")
        else:
            yield Comparison(pictures[0], pictures[1], _VERDICTS[verdict])


def as_classes(comparisons: Iterable[Comparison]) -> Iterator[Entry]:
    """Pictures that a chain of matches joins are one class.

    Where a chain joins two that are said not to match, "similar" is relative there. Then each of its first
    pictures makes a class with its own matches, and a picture may be in several.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def identity(entry: Entry) -> tuple[str, str, str]:
        split = next((as_text(value) for name, value in entry.metadata.items() if plain(name) == "split"), "")
        return entry.location, entry.box, split

    numbers: dict[tuple[str, str, str], tuple[int, Entry]] = {}
    pairs = [
        [*(numbers.setdefault(identity(one), (len(numbers), one))[0] for one in (first, second)), match]
        for first, second, match in comparisons
    ]
    if not pairs:
        return
    firsts, seconds, matches = np.array(pairs).T
    same = matches == 1
    graph = coo_array((matches[same], (firsts[same], seconds[same])), shape=(len(numbers),) * 2)
    chains = connected_components(graph, directed=False)[1]
    is_relative = np.isin(chains, chains[firsts[~same & (chains[firsts] == chains[seconds])]])
    labels = np.where(is_relative, len(numbers) + np.arange(len(numbers)), chains)
    members: dict[tuple[int, int], set[int]] = defaultdict(set)  # (picture, label): its rivals
    for first, second, match in pairs:
        rivals = members[first, labels[first]]
        members[second, labels[first if match else second]] |= set()
        rivals |= set() if match else {labels[second]}
    pictures = list(numbers.items())
    for (picture, label), rivals in members.items():
        (location, box, split), (_, entry) = pictures[picture]
        values = {"label": str(label), RIVALS: " ".join(map(str, sorted(rivals)))} | ({"split": split} if split else {})
        yield Entry(location, location, values, box, (), entry.row)
