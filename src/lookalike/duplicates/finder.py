"""Find duplicates within a collection, or between it and other pictures: propose, verify, then group."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from lookalike.duplicates import candidates
from lookalike.duplicates.files import CollectionFiles, File, Picture, distinct_pictures
from lookalike.duplicates.grouping import Grouper, are_two_shots, as_duplicate
from lookalike.duplicates.keep_rules import keep_score
from lookalike.duplicates.outside import OutsidePictures, read_outside
from lookalike.duplicates.results import KINDS, Duplicates, Group
from lookalike.duplicates.verification import Pair, Verifier
from lookalike.errors import SourceError, UsageError
from lookalike.matching.copies import VERSION, Kind, Verdict
from lookalike.models.arrays import Vectors
from lookalike.parallel import batched
from lookalike.progress import count, log, progress
from lookalike.results import Skipped
from lookalike.search.searcher import Searcher
from lookalike.sources.contents import file_thumbnail
from lookalike.sources.tables.options import TableArguments, check_table_arguments
from lookalike.store import duplicates as stored
from lookalike.store import pictures, spaces
from lookalike.store.database import Database
from lookalike.store.feedback import read_distinct
from lookalike.store.vectors import item_vectors

if TYPE_CHECKING:
    from lookalike.models.model import Model

Folders = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

_QUERY_BATCH = 1000
_PICTURES_PER_ROUND = 20_000  # are checked and then marked so, which bounds the pairs in memory


def find_duplicates(
    db: Database,
    searcher: Searcher,
    load_model: Callable[[], "Model"],
    *,
    against: Any,
    similar: bool,
    prefer: Folders,
    table_options: TableArguments,
) -> Duplicates:
    """Do `Collection.duplicates`. The model is loaded only for pictures to check `against` the collection."""
    if against is None:
        against = ()
    sources = against if isinstance(against, tuple) else (against,)
    if not sources and check_table_arguments(table_options):
        raise UsageError("options for a table go with --against")
    with db.errors(), closing(_Finder(db, searcher, similar, _resolve_folders(prefer))) as finder:
        if not sources:
            return finder.find_within()
        names = (os.fspath(source) if isinstance(source, str | os.PathLike) else "the pictures" for source in sources)
        with read_outside(sources, load_model(), table_options) as outside:
            return finder.find_against(outside, ", ".join(names))


def _resolve_folders(prefer: Folders) -> list[str]:
    folders = [prefer] if isinstance(prefer, str | os.PathLike) else prefer
    resolved = [os.path.realpath(os.path.expanduser(folder)) for folder in folders]
    for folder in resolved:
        if not os.path.isdir(folder):
            raise SourceError(f"{folder} cannot be preferred: it is not a folder")
    return resolved


class _Finder:
    """One search for duplicates. A row is a position among the collection's distinct pictures."""

    def __init__(self, db: Database, searcher: Searcher, similar: bool, preferred_folders: Sequence[str]) -> None:
        self._db = db
        self._searcher = searcher
        self._kinds = [Kind.COPY, Kind.SIMILAR] if similar else [Kind.COPY]
        self._preferred_folders = preferred_folders
        self._files = CollectionFiles(db)
        self._pictures, self._keys = distinct_pictures(db)
        self._rows = {picture.digest: row for row, picture in enumerate(self._pictures)}
        self._stores_with_thumbnails = [db]
        self._verifier = Verifier(db, self._stored_thumbnail)
        if ready := stored.count_ready_vectors(db):
            log.warning("Left out %s: duplicates are checked on indexed pictures", count(ready, "ready vector"))

    def close(self) -> None:
        self._verifier.close()

    def find_within(self) -> Duplicates:
        """Verify the pictures that are new since the last run, then group all that match."""
        db = self._db
        signatures = self._verifier.signatures(self._pictures)
        has_detail = np.asarray(signatures.any(axis=1))
        unchecked = stored.unchecked_digests(db)
        new = [row for row, picture in enumerate(self._pictures) if picture.digest in unchecked and has_detail[row]]
        for rows in batched(new, _PICTURES_PER_ROUND):
            self._check_rows(rows, signatures, has_detail)

        marked_distinct = read_distinct(db)
        grouper = Grouper(self._files, self._verifier, marked_distinct, self._preferred_folders)
        groups = list(grouper.group_identical(stored.repeated_digests(db)))
        for kind in self._kinds:
            groups += grouper.group_matching(stored.matching_pairs(db, VERSION, kind), kind)
        return self._result(groups)

    def find_against(self, outside: OutsidePictures, name: str) -> Duplicates:
        """Make groups of what an outside file matches in the collection, followed by that file."""
        self._stores_with_thumbnails.append(outside.cache.db)
        signatures = self._verifier.signatures(outside.pictures, are_kept=False)
        gallery = self._verifier.signatures(self._pictures)
        proposed = self._propose(outside.vectors, signatures, gallery, in_gallery=False)
        pairs = [(outside.pictures[query], self._pictures[row]) for query, row in sorted(set(proposed))]
        pairs = [(query, indexed) for query, indexed in pairs if query.digest != indexed.digest]

        matches: dict[bytes, list[tuple[Kind, bytes]]] = defaultdict(list)
        for (query, indexed), verdict in zip(pairs, self._verify(pairs), strict=True):
            if verdict and verdict.kind != Kind.DIFFERENT:
                matches[query.digest].append((verdict.kind, indexed.digest))
        groups = [
            group for files in outside.files for file in files for group in self._group_with(file, matches[file.digest])
        ]
        return self._result(groups, name, outside.skipped)

    def _check_rows(self, rows: list[int], signatures: Vectors, has_detail: np.ndarray) -> None:
        """Compare pictures with their candidates, and mark those as checked for which every verdict is in."""
        db = self._db
        vectors = item_vectors(db, spaces.required_space(db), (self._keys[row] for row in rows))
        row_pairs = set()
        for query, other in self._propose(vectors, signatures[rows], signatures, in_gallery=True):
            if rows[query] != other and has_detail[other]:
                row_pairs.add((min(rows[query], other), max(rows[query], other)))
        pairs = [(self._pictures[first], self._pictures[second]) for first, second in sorted(row_pairs)]

        checked = {self._pictures[row].digest for row in rows}
        for (first, second), verdict in zip(pairs, self._verify(pairs), strict=True):
            if verdict is None:
                checked -= {first.digest, second.digest}
        with db.writing():
            stored.mark_checked(db, checked)

    def _propose(
        self, vectors: Vectors, signatures: Vectors, gallery_signatures: Vectors, in_gallery: bool
    ) -> Iterator[tuple[int, int]]:
        """Yield candidates, as a position among the queries and a row."""
        yield from candidates.by_signature(signatures, gallery_signatures, in_gallery)
        k = candidates.BY_VECTOR + 1 if in_gallery else candidates.BY_VECTOR
        for start in range(0, len(vectors), _QUERY_BATCH):
            nearest = self._searcher.nearest_pictures(vectors[start : start + _QUERY_BATCH], k)
            for query, digests in enumerate(nearest, start):
                yield from ((query, self._rows[digest]) for digest in digests if digest in self._rows)

    def _verify(self, pairs: Sequence[Pair]) -> list[Verdict | None]:
        with progress("Comparing", len(pairs), "pairs") as advance:
            return self._verifier.verdicts(pairs, advance)

    def _group_with(self, outsider: File, matches: list[tuple[Kind, bytes]]) -> Iterator[Group]:
        """Yield a group for each kind of match that an outside file has."""
        by_kind: dict[str, list[File]] = defaultdict(list)
        for file in self._files.with_digest(outsider.digest):
            if not _is_same_file(file, outsider):
                by_kind["identical"].append(file)
        for verified_kind, digest in sorted(matches, reverse=True):
            for file in self._files.with_digest(digest):
                kind = Kind.SIMILAR if are_two_shots(outsider, file) else verified_kind
                if kind in self._kinds:
                    by_kind[kind.name.lower()].append(file)
        for name, files in by_kind.items():
            files.sort(key=lambda file: keep_score(file, self._preferred_folders), reverse=True)
            yield Group(name, [as_duplicate(file) for file in (*files, outsider)], "it is in the collection")

    def _stored_thumbnail(self, picture: Picture) -> bytes | None:
        found = (pictures.any_thumbnail(db, picture.digest) for db in self._stores_with_thumbnails)
        return next(filter(None, found), None)

    def _result(self, groups: list[Group], against: str | None = None, skipped: Sequence[Skipped] = ()) -> Duplicates:
        db = self._db

        def thumbnail(digest: bytes, path: str) -> bytes | None:
            return pictures.stored_thumbnail(db, digest, "") or file_thumbnail(path, None)

        return Duplicates(
            groups=sorted(groups, key=lambda group: (list(KINDS).index(group.kind), -group.bytes, group.paths)),
            pictures=len(self._pictures),
            compared=self._verifier.compared,
            skipped=list(dict.fromkeys([*skipped, *self._verifier.skipped.values(), *self._files.skipped])),
            against=against,
            thumbnail=thumbnail,
        )


def _is_same_file(first: File, second: File) -> bool:
    are_on_disk = first.size and second.size
    return first.path == second.path or bool(are_on_disk and os.path.samefile(first.path, second.path))
