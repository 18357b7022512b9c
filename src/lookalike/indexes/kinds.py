"""The kinds of index, and which one `auto` takes. Light to import, since `--help` needs it."""

from dataclasses import dataclass
from typing import Any

from lookalike.errors import CollectionError, UsageError
from lookalike.indexes.databases import DATABASES, check_address

KINDS = ("auto", "flat", "compressed", "ivf", "hnsw", "ivfpq", *DATABASES)
MAX_EXACT_NUMBERS = 20_000_000  # 26,000 vectors of 768. Up to there, exact search takes a few milliseconds
_MIN_TRAINING_VECTORS = {"flat": 0, "hnsw": 100, "compressed": 200, "ivf": 200, "ivfpq": 1000}


@dataclass(frozen=True)
class IndexChoice:
    """The index that the user asked for."""

    kind: str = "auto"
    recall: float = 0.98  # at 10, against exact search
    url: str | None = None  # the address of a database

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "IndexChoice":
        """Return the choice that was stored. A new collection has stored no setting."""
        return cls(stored.get("kind", cls.kind), stored.get("recall", cls.recall), stored.get("url"))

    def to_json(self) -> dict[str, Any]:
        """Return the choice as it is stored."""
        return {"kind": self.kind, "recall": self.recall, "url": self.url}

    def changed(self, kind: str | None, recall: float | None, url: str | None) -> "IndexChoice":
        """Return the choice with the settings that are given, or refuse them."""
        if kind is not None and kind not in KINDS:
            raise UsageError(f"the kind is one of {', '.join(KINDS)}, not {kind!r}")
        if recall is not None and not 0.5 <= recall <= 1:
            raise UsageError(f"the recall is a share from 0.5 to 1, not {recall}")
        kind = kind or self.kind
        recall = recall or self.recall
        if kind not in DATABASES:
            if url is not None:
                raise UsageError(f"a URL goes with one of the kinds {', '.join(DATABASES)}")
            return IndexChoice(kind, recall)
        if url is None and kind == self.kind:
            return IndexChoice(kind, recall, self.url)
        return IndexChoice(kind, recall, check_address(kind, url or ""))

    def for_regions(self) -> "IndexChoice":
        """Return the choice for the index of regions. Any other kind would take four times the pictures' room."""
        return IndexChoice("flat" if self.kind == "flat" else "auto", self.recall)

    def kind_for(self, size: int, dimensions: int) -> str:
        """Return the local kind to build for so many vectors. Too few for the chosen kind are searched exactly."""
        if self.kind == "auto":
            is_exact = size * dimensions <= MAX_EXACT_NUMBERS or self.recall == 1
            return "flat" if is_exact else "compressed"
        return self.kind if size >= _MIN_TRAINING_VECTORS[self.kind] else "flat"

    def require_trainable(self, size: int) -> None:
        """Refuse a kind that cannot be trained on so few vectors."""
        needed = _MIN_TRAINING_VECTORS.get(self.kind, 0)
        if size < needed:
            raise CollectionError(
                f"the kind {self.kind} needs at least {needed:,} vectors to train on, and the collection "
                f"has {size:,}. So few are searched exactly in no time: leave the kind at auto"
            )
