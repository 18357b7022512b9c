"""What the index asks of a vector database: a few operations on rows of one fixed shape."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from lookalike.models.encoder import Vectors

SEQUENCE = "sequence"  # the one field with a range that is not among a row's `numbers`
MAX_TERMS, MAX_TERM, MAX_TEXT = 4096, 300, 65_000  # Milvus's limits on an array and on a text are the tightest


class Row(NamedTuple):
    key: int
    sequence: int
    item_id: str
    path: str
    metadata: str  # JSON
    captions: str  # JSON
    terms: list[str]
    numbers: dict[str, float]


class Terms(NamedTuple):
    """The row has one of these terms or, if they are not wanted, none."""

    terms: list[str]
    are_wanted: bool = True


class Range(NamedTuple):
    """The row has this field, within all the bounds."""

    field: str
    bounds: dict[str, float]  # by <, <=, > or >=


Clauses: TypeAlias = Sequence[Sequence[Terms | Range]]  # in each clause, one must hold
Hits: TypeAlias = tuple[list[int], list[float]]  # keys and cosines


class Server(Protocol):
    """Every write can be repeated, and shows in the next read. Failures are the client's own exceptions."""

    max_results: int
    max_request: int  # in bytes, if a vector's number takes four

    def __init__(self, url: str, key: str) -> None: ...

    @staticmethod
    def is_passing(error: BaseException) -> bool:
        """Whether this error, which may be another's cause, says that the server is away or busy."""

    def ping(self) -> None: ...

    def close(self) -> None: ...

    def mark(self, name: str) -> str | None:
        """What the collection was marked with when it was created, or None if there is no such collection."""

    def create(self, name: str, mark: str, dimensions: int) -> None: ...

    def declare(self, name: str, fields: Sequence[str]) -> None:
        """Rows will have these `numbers`, and be filtered by them."""

    def load(self, name: str) -> None:
        """Make it ready to be searched, if it is not."""

    def drop(self, name: str) -> None: ...

    def upsert(self, name: str, rows: Sequence[Row], vectors: Vectors) -> None: ...

    def delete(self, name: str, keys: list[int]) -> None: ...

    def settle(self, name: str) -> bool:
        """Ask for all rows to be taken into the server's own index, and say whether they are."""

    def count(self, name: str, where: Clauses) -> int: ...

    def search(self, name: str, queries: Vectors, k: int, where: Clauses, effort: int) -> list[Hits]:
        """`effort` is how many candidates the walk through the graph keeps, and at least k."""
