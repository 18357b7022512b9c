"""`Collection.duplicates`: within the collection, or between it and other pictures."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from lookalike.duplicates import candidates
from lookalike.duplicates.files import File, Files, distinct_pictures, repeated_digests
from lookalike.duplicates.grouping import Grouper, are_two_shots, as_duplicate
from lookalike.duplicates.keep_rules import merit
from lookalike.duplicates.results import Duplicates, Group
from lookalike.duplicates.verification import Checker, Picture
from lookalike.errors import SourceError
from lookalike.matching.copies import VERSION, Kind
from lookalike.models.encoder import Vectors
from lookalike.progress import count, log, progress
from lookalike.search.searcher import Searcher
from lookalike.sources.contents import file_thumbnail
from lookalike.store import duplicates, items, spaces
from lookalike.store.database import Database

_SEARCHES_AT_ONCE = 1000
_PICTURES_A_ROUND = 20_000  # are checked and then marked so, which bounds the pairs in memory


class Finder:
    def __init__(self, db: Database, searcher: Searcher, similar: bool, prefer: Sequence[str]) -> None:
        self._db, self._searcher = db, searcher
        self._kinds = [Kind.COPY, Kind.SIMILAR][: 1 + similar]
        self._prefer = [os.path.realpath(os.path.expanduser(folder)) for folder in prefer]
        if absent := next((folder for folder in self._prefer if not os.path.isdir(folder)), None):
            raise SourceError(f"{absent} cannot be preferred: it is not a folder")
        self._others: Database | None = None
        self._checker, self._files = Checker(db, self._stored_thumbnail), Files(db)
        self._pictures, self._keys = distinct_pictures(db)
        self._places = {picture.digest: place for place, picture in enumerate(self._pictures)}
        if ready := db.one(
            "SELECT count(*) FROM items WHERE source IN (SELECT id FROM sources WHERE kind = 'vectors')"
        ):
            log.warning("Left out %s: duplicates are checked on indexed pictures", count(ready, "ready vector"))

    def close(self) -> None:
        self._checker.close()

    def within(self) -> Duplicates:
        db, pictures = self._db, self._pictures
        signatures = self._checker.signatures(pictures)
        unchecked, has_detail = duplicates.unchecked(db), np.asarray(signatures.any(axis=1))
        new = [place for place, picture in enumerate(pictures) if picture.digest in unchecked and has_detail[place]]
        for start in range(0, len(new), _PICTURES_A_ROUND):
            places = new[start : start + _PICTURES_A_ROUND]
            vectors = spaces.item_vectors(db, self._searcher.view().space, (self._keys[place] for place in places))
            proposed = [
                (places[n], other) for n, other in self._candidates(vectors, signatures[places], signatures, True)
            ]
            pairs = sorted({(min(pair), max(pair)) for pair in proposed if pair[0] != pair[1] and has_detail[pair[1]]})
            with progress("Comparing", len(pairs), "pairs") as advance:
                found = self._checker.verdicts([(pictures[a], pictures[b]) for a, b in pairs], advance)
            unsettled = {place for pair, verdict in zip(pairs, found, strict=True) if verdict is None for place in pair}
            with db.writing():
                duplicates.mark_checked(db, (pictures[place].digest for place in places if place not in unsettled))
        grouper = Grouper(
            self._files, self._checker, duplicates.read_marks(db, duplicates.NOT_DUPLICATES), self._prefer
        )
        groups = list(grouper.identical(repeated_digests(db)))
        for kind in self._kinds:
            groups += grouper.matching(list(duplicates.matching_pairs(db, VERSION, kind)), kind)
        return self._report(groups, None)

    def against(self, others: Database, name: str) -> Duplicates:
        """`others` is a scratch collection in the same space. Each group is one of its files, then what it matches."""
        self._others, outside = others, Files(others)
        pictures, keys = distinct_pictures(others)
        vectors = spaces.item_vectors(others, spaces.required_space(others), keys)
        own, gallery = self._checker.signatures(pictures, are_kept=False), self._checker.signatures(self._pictures)
        pairs = sorted(
            {
                (n, m)
                for n, m in self._candidates(vectors, own, gallery, False)
                if pictures[n].digest != self._pictures[m].digest
            }
        )
        with progress("Comparing", len(pairs), "pairs") as advance:
            found = self._checker.verdicts([(pictures[n], self._pictures[m]) for n, m in pairs], advance)
        matches: dict[int, list[tuple[Kind, bytes]]] = defaultdict(list)
        for (n, m), verdict in zip(pairs, found, strict=True):
            matches[n] += [(verdict.kind, self._pictures[m].digest)] if verdict and verdict.kind else []
        groups = [
            group
            for n, picture in enumerate(pictures)
            for file in outside.of(picture.digest)
            for group in self._groups_of(file, matches[n])
        ]
        return self._report(groups, name)

    def _groups_of(self, file: File, matches: list[tuple[Kind, bytes]]) -> Iterator[Group]:
        def is_itself(other: File) -> bool:
            return other.path == file.path or bool(file.size and other.size and os.path.samefile(other.path, file.path))

        kinds: dict[str, list[File]] = {
            "identical": [other for other in self._files.of(file.digest) if not is_itself(other)]
        }
        for kind, digest in sorted(matches, reverse=True):
            for other in self._files.of(digest):
                if (own := Kind.SIMILAR if are_two_shots(file, other) else kind) in self._kinds:
                    kinds.setdefault(own.name.lower(), []).append(other)
        for name, files in kinds.items():
            if files:
                ranked = sorted(files, key=lambda other: merit(other, self._prefer), reverse=True)
                outsider = as_duplicate(file)._replace(key=None)
                yield Group(name, [*map(as_duplicate, ranked), outsider], "it is in the collection")

    def _candidates(
        self, vectors: Vectors, own: Vectors, gallery: Vectors, is_among: bool
    ) -> Iterator[tuple[int, int]]:
        """Places among the queries, whose vectors and signatures are given, and among the collection's pictures."""
        yield from candidates.by_signature(own, gallery, is_among)
        for start in range(0, len(vectors), _SEARCHES_AT_ONCE):
            found = self._searcher.nearest_pictures(
                vectors[start : start + _SEARCHES_AT_ONCE], candidates.BY_VECTOR + is_among
            )
            for place, digests in enumerate(found, start):
                yield from ((place, self._places[digest]) for digest in digests if digest in self._places)

    def _stored_thumbnail(self, picture: Picture) -> bytes | None:
        found = (items.any_thumbnail(db, picture.digest) for db in (self._db, self._others) if db)
        return next(filter(None, found), None)

    def _report(self, groups: list[Group], against: str | None) -> Duplicates:
        db, order = self._db, {"identical": 0, "copy": 1, "similar": 2}
        groups.sort(key=lambda group: (order[group.kind], -group.bytes, group.paths))
        skipped = list(dict.fromkeys([*self._checker.skipped.values(), *self._files.skipped]))

        def thumbnail(digest: bytes, path: str) -> bytes | None:
            return items.stored_thumbnail(db, digest, "") or file_thumbnail(path, None)

        return Duplicates(groups, len(self._pictures), self._checker.compared, skipped, against, thumbnail)
