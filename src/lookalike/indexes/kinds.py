"""The kinds of index, and which one `auto` takes. Light to import, since `--help` needs it."""

from dataclasses import dataclass

from lookalike.errors import CollectionError, UsageError

KINDS = ("auto", "flat", "compressed", "ivf", "hnsw", "ivfpq")
EXACT_NUMBERS = 20_000_000  # up to this many, which is 26,000 vectors of 768, exact search takes a few milliseconds
_FEWEST = {"flat": 0, "hnsw": 100, "compressed": 200, "ivf": 200, "ivfpq": 1000}  # vectors that training needs


@dataclass(frozen=True)
class IndexChoice:
    kind: str = "auto"
    recall: float = 0.98  # at 10, against exact search

    def changed(self, kind: str | None, recall: float | None) -> "IndexChoice":
        if kind is not None and kind not in KINDS:
            raise UsageError(f"the kind is one of {', '.join(KINDS)}, not {kind!r}")
        if recall is not None and not 0.5 <= recall <= 1:
            raise UsageError(f"the recall is a share from 0.5 to 1, not {recall}")
        return IndexChoice(kind or self.kind, recall or self.recall)

    def kind_for(self, size: int, dimensions: int) -> str:
        """A collection that has shrunk below its kind's needs is searched exactly."""
        if self.kind == "auto":
            return "flat" if size * dimensions <= EXACT_NUMBERS or self.recall == 1 else "compressed"
        return self.kind if size >= _FEWEST[self.kind] else "flat"

    def require_trainable(self, size: int) -> None:
        if size < _FEWEST.get(self.kind, 0):
            raise CollectionError(
                f"the kind {self.kind} needs at least {_FEWEST[self.kind]:,} vectors to train on, and the collection "
                f"has {size:,}. So few are searched exactly in no time: leave the kind at auto"
            )
