"""Turn verdicts on pairs into groups in which every picture matches every other."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from lookalike.duplicates.files import CollectionFiles, File
from lookalike.duplicates.keep_rules import KeepScore, explain_choice, keep_score
from lookalike.duplicates.results import Duplicate, Group
from lookalike.duplicates.verification import Verifier
from lookalike.matching.copies import FIRST, SECOND, Kind

_CHECKED_AT_EACH_END = 6  # a newcomer to a large group is compared with so many of its first and its last members


@dataclass
class _MatchGraph:
    """The pictures that match one another in one kind, by digest."""

    kind: Kind
    best_file: dict[bytes, File] = field(default_factory=dict)
    neighbours: dict[bytes, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    kept: set[bytes] = field(default_factory=set)  # pictures that lead a group


class Grouper:
    """Makes the groups of each kind in turn, so that a picture is an extra in one of them at most."""

    def __init__(
        self,
        files: CollectionFiles,
        verifier: Verifier,
        marked_distinct: Iterable[tuple[int, int]],
        preferred_folders: Sequence[str],
    ) -> None:
        """`marked_distinct` has the pairs of keys that a user has marked as not duplicates."""
        self._files = files
        self._verifier = verifier
        self._preferred_folders = preferred_folders
        self._distinct_keys: dict[int, set[int]] = defaultdict(set)
        for first, second in marked_distinct:
            self._distinct_keys[first].add(second)
            self._distinct_keys[second].add(first)
        self._flaws: dict[bytes, set[str]] = defaultdict(set)
        self._extras: set[bytes] = set()

    def group_identical(self, digests: Iterable[bytes]) -> Iterator[Group]:
        """Group the files that have each digest."""
        for digest in digests:
            groups: list[list[File]] = []
            for file in self._best_first(self._files.with_digest(digest)):
                for group in groups:
                    if not self._is_marked_distinct(file, group):
                        group.append(file)
                        break
                else:
                    groups.append([file])
            yield from (self._make_group("identical", group) for group in groups if len(group) > 1)

    def group_matching(self, pairs: Iterable[tuple[bytes, bytes]], kind: Kind) -> Iterator[Group]:
        """Group pairs of digests. A picture to keep may lead several groups, if its copies do not match each other."""
        graph = self._build_graph(pairs, kind)
        for seed in self._best_first(graph.best_file[digest] for digest in graph.neighbours):
            while seed.digest not in self._extras:
                members = self._grow_group(seed, graph)
                if len(members) == 1:
                    break
                if seed.digest not in graph.kept:
                    members = self._best_first(members)  # comparing them may have shown the seed's flaws
                graph.kept |= {seed.digest, members[0].digest}
                self._extras |= {file.digest for file in members[1:]}
                yield self._make_group(kind.name.lower(), members)

    def _build_graph(self, pairs: Iterable[tuple[bytes, bytes]], kind: Kind) -> _MatchGraph:
        graph = _MatchGraph(kind)
        for first, second in pairs:
            if not all(self._files.with_digest(digest) and digest not in self._extras for digest in (first, second)):
                continue
            for digest in (first, second):
                if digest not in graph.best_file:
                    graph.best_file[digest] = self._best_first(self._files.with_digest(digest))[0]
            if self._matches_all(graph.best_file[first], [graph.best_file[second]], kind):
                graph.neighbours[first].append(second)
                graph.neighbours[second].append(first)
        return graph

    def _grow_group(self, seed: File, graph: _MatchGraph) -> list[File]:
        """Walk the graph from the seed, breadth first, and take each free picture that matches the members so far."""
        members = [seed]
        visited = {seed.digest}
        queue = deque(graph.neighbours[seed.digest])
        while queue:
            digest = queue.popleft()
            if digest in visited or digest in self._extras or digest in graph.kept:
                continue
            visited.add(digest)
            file = graph.best_file[digest]
            checked = members
            if len(members) > 2 * _CHECKED_AT_EACH_END:
                checked = members[:_CHECKED_AT_EACH_END] + members[-_CHECKED_AT_EACH_END:]
            if not self._is_marked_distinct(file, members) and self._matches_all(file, checked, graph.kind):
                members.append(file)
                queue += graph.neighbours[digest]
        return members

    def _matches_all(self, file: File, others: Sequence[File], kind: Kind) -> bool:
        """Tell whether a file matches each of the others, and if so note the flaws that the verdicts name."""
        if self._is_marked_distinct(file, others):
            return False
        if kind == Kind.COPY and any(are_two_shots(file, other) for other in others):
            return False
        verdicts = self._verifier.verdicts([(file.picture, other.picture) for other in others])
        matching = [verdict for verdict in verdicts if verdict and verdict.kind >= kind]
        if len(matching) < len(others):
            return False
        for other, verdict in zip(others, matching, strict=True):
            self._flaws[file.digest] |= verdict.flaws_of(FIRST)
            self._flaws[other.digest] |= verdict.flaws_of(SECOND)
        return True

    def _is_marked_distinct(self, file: File, others: Sequence[File]) -> bool:
        """Tell whether a user has marked the file as no duplicate of one of the others.

        A mark on one file holds for all files with its bytes, except among those themselves.
        """
        if not self._distinct_keys:
            return False
        for other in others:
            is_identical = file.digest == other.digest
            ours = [file] if is_identical else self._files.with_digest(file.digest)
            theirs = [other] if is_identical else self._files.with_digest(other.digest)
            distinct_keys = {distinct for key in _keys_of(ours) for distinct in self._distinct_keys.get(key, ())}
            if is_identical and not distinct_keys:
                return False  # the rest of an identical group need not be looked at
            if not distinct_keys.isdisjoint(_keys_of(theirs)):
                return True
        return False

    def _score(self, file: File) -> KeepScore:
        return keep_score(file, self._preferred_folders, self._flaws[file.digest])

    def _best_first(self, files: Iterable[File]) -> list[File]:
        by_path = sorted(files, key=lambda file: file.path)
        return sorted(by_path, key=self._score, reverse=True)

    def _make_group(self, kind: str, files: Sequence[File]) -> Group:
        best, *others = map(self._score, files)
        return Group(kind, list(map(as_duplicate, files)), explain_choice(best, others))


def are_two_shots(first: File, second: File) -> bool:
    """Tell two photos by the camera's clock, since a camera on a tripod may take the same pixels twice."""
    first_time = first.facts.get("taken")
    second_time = second.facts.get("taken")
    return bool(first_time and second_time and first_time != second_time)


def as_duplicate(file: File) -> Duplicate:
    """Describe a file as a result does."""
    return Duplicate(
        path=file.path,
        key=file.keys[0] if file.keys else None,
        bytes=file.size,
        width=file.facts.get("width"),
        height=file.facts.get("height"),
        digest=file.digest,
        sources=file.sources,
        unmovable_reason=file.unmovable_reason,
    )


def _keys_of(files: Iterable[File]) -> Iterator[int]:
    return (key for file in files for key in file.keys)
