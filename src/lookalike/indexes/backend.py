"""What is asked of the place that keeps a collection's indexes: its folder, or a vector database."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias, TypeVar

from lookalike.indexes.gallery import Gallery, ProbeTexts
from lookalike.indexes.kinds import IndexChoice
from lookalike.indexes.protocol import Index
from lookalike.results import IndexInfo

Result = TypeVar("Result")
Repair: TypeAlias = Callable[[], None]  # updates all indexes, unless another thread or process is at it


class Backend(Protocol):
    """Keeps one index for each gallery, as one choice asks. Threads share it. Making one costs nothing."""

    choice: IndexChoice
    lock_timeout: float  # seconds for which a hurried update waits for another
    follows_short_writes: bool  # whether even one changed item is worth an update
    stale_notice: str  # tells the user what follows if an update fails after a write

    def open(self, gallery: Gallery) -> Index:
        """Return a gallery's index for the transaction that the calling thread begins next."""

    def preloading(self, galleries: Sequence[Gallery], repair: Repair) -> AbstractContextManager[None]:
        """Make indexes ready for their first use, while the caller does something else. Outside any transaction."""

    def run_search(self, search: Callable[[], Result], repair: Repair) -> Result:
        """Return what a search gives, repairing the indexes around it if need be. It may be run twice."""

    def ping(self) -> None:
        """Raise if the indexes cannot be reached."""

    def update(self, galleries: Sequence[Gallery], probe_texts: ProbeTexts, *, thorough: bool, hurried: bool) -> None:
        """Bring the indexes in step with the store, under the build lock.

        A thorough update checks and calibrates all anew. A hurried one leaves out what can wait.
        """

    def describe(self, galleries: Sequence[Gallery]) -> IndexInfo:
        """Return what `info` tells of the indexes, from the store alone. The pictures' gallery comes first."""
