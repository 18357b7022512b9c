"""The object that users start from."""

import functools
import math
import numbers
import os
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from lookalike.collection import editing
from lookalike.collection.models import Models
from lookalike.collection.queries import Queries, Query, parts_of, query_vector
from lookalike.collection.ranking import rank
from lookalike.collection.reranking import reorder
from lookalike.datasets.contents import file_thumbnail
from lookalike.datasets.options import TableArguments, given_options
from lookalike.encoders.choices import InputSize, ModelChoice, ModelName
from lookalike.encoders.protocol import Vectors
from lookalike.errors import CollectionError, UsageError
from lookalike.filters import Filter, Where, parse_filter
from lookalike.images.decoding import read_picture
from lookalike.indexes.flat import FlatIndex
from lookalike.indexes.protocol import Index
from lookalike.matching.patches import CANDIDATES
from lookalike.results import IndexReport, Info, Match, Results, SourceInfo
from lookalike.store import items, spaces
from lookalike.store.database import Database
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.selections import Selector, filterable_columns
from lookalike.store.sources import merged_columns, read_sources

if TYPE_CHECKING:
    from lookalike.encoders.model import Model

DEFAULT_FOLDER = ".lookalike"
_ENOUGH_FOR_A_MEAN = 4000


class Collection:
    """A folder that holds a catalogue's vectors and metadata. The first `index` makes it.

    It sees what other processes write, and may be shared among threads.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("LOOKALIKE_COLLECTION") or DEFAULT_FOLDER
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        self._db = Database(str(self.folder))
        self._models = Models()
        self._indexes: dict[int, Index] = {}  # the active space's, by its id
        self._searching = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Collection({str(self.folder)!r})"

    def close(self) -> None:
        """Let go of files and memory. Using the collection again opens it again."""
        self._db.close()
        self._models, self._indexes = Models(), {}

    def index(
        self,
        *sources: Any,
        name: str | None = None,
        append: bool = False,
        allow_removals: bool = False,
        recheck_urls: bool = True,
        model: ModelName | None = None,
        speed: str | None = None,
        input_size: InputSize | None = None,
        resize: str | None = None,
        **table_options: Unpack[TableArguments],
    ) -> IndexReport:
        """Bring the collection in step with folders, pictures, tables, data frames or records.

        With no source, refresh all that it knows. Only new and changed pictures are embedded.
        """
        from lookalike.collection.scans import Planner, spread
        from lookalike.collection.sync import Sync

        db, targets, options = self._db, spread(sources), given_options(table_options)
        ModelChoice().changed(model, speed, input_size, resize)
        if not os.path.exists(db.file) and sources:
            Planner([], name, append, options).plan(targets)  # a mistyped source leaves no folder behind
        with db.bulk_job(create=bool(sources)):
            active = spaces.active_space(db) if sources else spaces.required_space(db)
            wanted = (active.model if active else ModelChoice()).changed(model, speed, input_size, resize)
            planner = Planner(read_sources(db), name, append, options)
            sync = Sync(db, planner)
            for scan in planner.plan(targets) if sources else planner.plan_refresh():
                sync.stage(scan, may_fail=not sources)
            space = self._models.space_to_index_in(db, wanted)
            return sync.run(space, lambda: self._models.of(space), allow_removals, recheck_urls)

    def reindex(
        self,
        model: ModelName | None = None,
        *,
        speed: str | None = None,
        input_size: InputSize | None = None,
        resize: str | None = None,
        allow_removals: bool = False,
    ) -> IndexReport:
        """Switch to another model, and drop the vectors that no item uses. A stopped run resumes."""
        from lookalike.collection.reindexing import reindex

        with self._db.bulk_job():
            wanted = spaces.required_space(self._db).model.changed(model, speed, input_size, resize)
            self._models = Models()  # the model's folder may have changed since it was loaded
            return reindex(self._db, self._models.load(wanted), allow_removals)

    def search(
        self,
        query: Queries,
        k: int = 10,
        *,
        unlike: Queries | None = None,
        where: Where | None = None,
        group_by: str | None = None,
        min_score: float | None = None,
        box: Sequence[float] | None = None,
        rerank: bool = False,
    ) -> Results:
        """The k best products, each shown by its best picture.

        A str is text; a Path, bytes or a PIL image is a picture; an array is a vector.
        A list combines several of these, each alone or as `(query, weight)`.
        """
        if not isinstance(k, numbers.Integral) or k < 1:
            raise UsageError(f"k is a whole number from 1 up, not {k!r}")
        if min_score is not None and math.isnan(min_score):
            raise UsageError("the lowest score is a number from -1 to 1")
        db, parts = self._db, parts_of(query, unlike, box)
        if rerank and (len(parts) > 1 or isinstance(parts[0].subject, str | np.ndarray)):
            raise UsageError("re-ranking compares pictures, so its query is one picture")
        wanted = max(int(k), CANDIDATES if rerank else 0)
        with db.errors():
            conditions = self._filter(where)
            while True:
                space = spaces.required_space(db)
                vector = query_vector(db, space, functools.partial(self._models.of, space), parts)
                # The lock comes first, so that no thread's view is older than the index that they share.
                with self._searching, db.reading():
                    if spaces.required_space(db).id != space.id:
                        continue  # a reindex ended meanwhile
                    matches = rank(db, self._index(space), vector, wanted, conditions, group_by, min_score)
                    if rerank and len(matches) > 1:
                        matches[:CANDIDATES] = self._reranked(space, parts[0], vector, matches[:CANDIDATES])
                return Results(matches[:k], self.thumbnail)

    def remove(self, *ids: str | os.PathLike[str] | Iterable[str], source: str | None = None) -> int:
        """Remove products by id, pictures by path, all under a folder, or a whole source. Files stay.

        Returns how many items went.
        """
        groups = (one if isinstance(one, Iterable) and not isinstance(one, str) else [one] for one in ids)
        targets = [str(target) for group in groups for target in group]
        if not ids and not source:
            raise UsageError("name what to remove: ids, paths or --source")
        removed = editing.remove(self._db, targets, source) if targets or not ids else 0
        if (self.folder / KEPT_PICTURES).exists():
            with suppress(CollectionError), self._db.bulk_job():  # beside a bulk job, a later one does it
                items.prune_kept_pictures(self._db)
        return removed

    def relocate(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
        """Say that a folder, a table or a named source has moved. Returns how many items followed."""
        with self._db.bulk_job():
            return editing.relocate(self._db, os.fspath(old), os.fspath(new))

    @property
    def model(self) -> "Model":
        """The model that the collection's vectors come from."""
        with self._db.errors():
            return self._models.of(spaces.required_space(self._db))

    def sample(self, size: int, where: Where | None = None) -> tuple[Results, Vectors, int]:
        """A seeded sample of the items that pass, with scores of 0; their vectors; and how many pass."""
        db = self._db
        with db.reading():
            chosen, total = self._sample_keys(size, self._filter(where))
            found = items.read_items(db, chosen)
            matches = Results((found[key].as_match(0) for key in chosen), self.thumbnail)
            return matches, spaces.item_vectors(db, spaces.required_space(db), chosen), total

    def thumbnail(self, match: Match) -> bytes | None:
        """A small JPEG: the stored one, else made from the file, else None. It fetches nothing."""
        with self._db.errors():
            return items.item_thumbnail(self._db, match.key) or file_thumbnail(match.path, match.box)

    def info(self) -> Info:
        db = self._db
        with db.reading():
            space, filling, sources = spaces.required_space(db), spaces.filling_space(db), read_sources(db)
            sizes = items.count_by_source(db)
            return Info(
                folder=db.folder,
                items=sum(sizes.values()),
                ids=items.count_ids(db),
                model=space.model.name,
                speed=space.model.speed,
                input_size=space.model.input_size,
                resize=space.model.resize,
                dimensions=space.dimensions,
                fingerprint=space.fingerprint,
                unfinished_reindex=str(filling.model) if filling else None,
                sources=[SourceInfo(one.name, one.kind, one.location, sizes.get(one.id, 0)) for one in sources],
                columns={name: column.type for name, column in merged_columns(sources).items()},
                bytes=db.one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"),
            )

    def _index(self, space: spaces.Space) -> Index:
        if space.id not in self._indexes:
            self._indexes = {space.id: FlatIndex(self._db, space)}
        index = self._indexes[space.id]
        index.catch_up()
        return index

    def _filter(self, where: Where | None) -> Filter:
        return parse_filter(where, filterable_columns(read_sources(self._db)))

    def _sample_keys(self, size: int, where: Filter) -> tuple[list[int], int]:
        keys = np.array(items.all_keys(self._db), np.int64)
        keys = keys[Selector(self._db).keeps(keys, where)]
        return sorted(np.random.default_rng(0).permutation(keys)[:size].tolist()), len(keys)

    def _reranked(self, space: spaces.Space, query: Query, vector: Vectors, top: list[Match]) -> list[Match]:
        model = self._models.of(space)
        picture = read_picture(query.subject, model.preprocessor.decode_side, query.region)  # type: ignore[arg-type]
        vectors = np.vstack([vector, spaces.item_vectors(self._db, space, (match.key for match in top))])
        centre = spaces.item_vectors(self._db, space, self._sample_keys(_ENOUGH_FOR_A_MEAN, ())[0]).mean(axis=0)
        return reorder(model, picture, top, vectors, centre, self.thumbnail)
