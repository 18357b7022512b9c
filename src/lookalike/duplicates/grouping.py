"""From verdicts on pairs to groups in which every picture matches every other."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence

from lookalike.duplicates.files import File, Files
from lookalike.duplicates.keep_rules import Merit, merit, reason
from lookalike.duplicates.results import Duplicate, Group
from lookalike.duplicates.verification import Checker
from lookalike.matching.copies import Kind, Verdict

_WITNESSES = 12  # a newcomer to a larger group is compared with the first and the last so many of it, half each


class Grouper:
    def __init__(self, files: Files, checker: Checker, apart: set[tuple[int, int]], prefer: Sequence[str]) -> None:
        """`apart` has the pairs of keys that a user has marked as not duplicates."""
        self._files, self._checker, self._prefer = files, checker, prefer
        self._apart: dict[int, set[int]] = defaultdict(set)
        for first, second in apart:
            self._apart[first].add(second)
            self._apart[second].add(first)
        self._flaws: dict[bytes, set[str]] = defaultdict(set)
        self._extras: set[bytes] = set()

    def identical(self, digests: Iterable[bytes]) -> Iterator[Group]:
        for digest in digests:
            groups: list[list[File]] = []
            for file in self._ranked(self._files.of(digest)):
                if (own := next((group for group in groups if not self._is_apart(file, group)), None)) is not None:
                    own.append(file)
                else:
                    groups.append([file])
            yield from (self._group("identical", group) for group in groups if len(group) > 1)

    def matching(self, pairs: Iterable[tuple[bytes, bytes]], kind: Kind) -> Iterator[Group]:
        """A picture is an extra in one group at most. One to keep may head several, if its copies do not match."""
        best: dict[bytes, File] = {}
        neighbours: dict[bytes, list[bytes]] = defaultdict(list)
        for pair in pairs:
            if all(self._files.of(digest) and digest not in self._extras for digest in pair):
                best |= {digest: self._ranked(self._files.of(digest))[0] for digest in pair if digest not in best}
                if self._match(best[pair[0]], [best[pair[1]]], kind):
                    neighbours[pair[0]].append(pair[1])
                    neighbours[pair[1]].append(pair[0])
        heads: set[bytes] = set()
        for head in self._ranked(best[digest] for digest in neighbours):
            while (
                head.digest not in self._extras and len(members := self._grow(head, neighbours, best, heads, kind)) > 1
            ):
                members = members if head.digest in heads else self._ranked(members)
                heads.add(head.digest)
                self._extras |= {file.digest for file in members[1:]}
                heads.add(members[0].digest)
                yield self._group(kind.name.lower(), members)

    def _grow(
        self, head: File, neighbours: dict[bytes, list[bytes]], best: dict[bytes, File], heads: set[bytes], kind: Kind
    ) -> list[File]:
        members, seen, waiting = [head], {head.digest}, deque(neighbours[head.digest])
        while waiting:
            digest = waiting.popleft()
            if digest not in seen and digest not in self._extras and digest not in heads:
                seen.add(digest)
                witnesses = (
                    members if len(members) <= _WITNESSES else members[: _WITNESSES // 2] + members[-_WITNESSES // 2 :]
                )
                if not self._is_apart(best[digest], members) and self._match(best[digest], witnesses, kind):
                    members.append(best[digest])
                    waiting += neighbours[digest]
        return members

    def _match(self, file: File, others: Sequence[File], kind: Kind) -> bool:
        if self._is_apart(file, others) or (kind == Kind.COPY and any(are_two_shots(file, other) for other in others)):
            return False
        found = self._checker.verdicts([(file.picture, other.picture) for other in others])
        if not all(verdict and verdict.kind >= kind for verdict in found):
            return False
        for other, verdict in zip(others, found, strict=True):
            for flaw, sign in zip(Verdict._fields[1:], (verdict or Verdict())[1:], strict=True):
                if sign:
                    self._flaws[(file if sign > 0 else other).digest].add(flaw)
        return True

    def _is_apart(self, file: File, others: Sequence[File]) -> bool:
        """A mark on one file holds for all with its bytes, but for those among themselves."""
        if not self._apart:
            return False
        for other in others:
            own, theirs = (
                [one] if file.digest == other.digest else self._files.of(one.digest) for one in (file, other)
            )
            rivals = {rival for one in own for key in one.keys for rival in self._apart.get(key, ())}
            if not rivals and file.digest == other.digest:
                return False
            if any(key in rivals for one in theirs for key in one.keys):
                return True
        return False

    def _merit(self, file: File) -> Merit:
        return merit(file, self._prefer, self._flaws[file.digest])

    def _ranked(self, files: Iterable[File]) -> list[File]:
        return sorted(sorted(files, key=lambda file: file.path), key=self._merit, reverse=True)

    def _group(self, kind: str, files: Sequence[File]) -> Group:
        merits = list(map(self._merit, files))
        return Group(kind, list(map(as_duplicate, files)), reason(merits[0], merits[1:]))


def are_two_shots(first: File, second: File) -> bool:
    """A camera on a tripod may take the same pixels twice, and its clock tells them apart."""
    times = [file.facts.get("taken") for file in (first, second)]
    return all(times) and times[0] != times[1]


def as_duplicate(file: File) -> Duplicate:
    size = file.facts.get("width"), file.facts.get("height")
    return Duplicate(
        file.path, file.keys[0] if file.keys else None, file.size, *size, file.digest, file.sources, file.held_by
    )
