"""The object that users start from."""

import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from lookalike.embedding.active_model import Models
from lookalike.embedding.ray_cluster import on_cluster
from lookalike.errors import CollectionError, PictureError, UsageError
from lookalike.filtering.conditions import Where, parse_filter
from lookalike.images.decoding import THUMBNAIL_SIDE
from lookalike.images.formats import is_picture_name
from lookalike.ingest import editing
from lookalike.models.choices import InputSize, ModelChoice, ModelName
from lookalike.models.devices import current_device
from lookalike.models.encoder import Vectors
from lookalike.parallel import batched
from lookalike.results import Facet, IndexReport, Info, Match, Results
from lookalike.search import feedback
from lookalike.search.info import summarise
from lookalike.search.queries import Item, Queries, parts_of
from lookalike.search.rerank import reranked
from lookalike.search.searcher import Options, Searcher
from lookalike.sources.contents import file_thumbnail
from lookalike.sources.tables.options import TableArguments, given_options
from lookalike.store import items, spaces
from lookalike.store.database import Database
from lookalike.store.filters import Selector, filterable_columns
from lookalike.store.schema import KEPT_PICTURES
from lookalike.store.sources import read_sources

if TYPE_CHECKING:
    from lookalike.duplicates.results import Duplicates, Moves
    from lookalike.models.model import Model

DEFAULT_FOLDER = ".lookalike"
_QUERIES_AT_ONCE = 1000


class Collection:
    """A folder that holds a catalogue's vectors and metadata. The first `index` makes it.

    It sees what other processes write, and may be shared among threads.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, device: str | None = None) -> None:
        folder = folder or os.environ.get("LOOKALIKE_COLLECTION") or DEFAULT_FOLDER
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        self.device = current_device(device)
        self._db = Database(str(self.folder))
        self._models = Models(self._db, self.device)
        self._searcher = Searcher(self._db, self._models)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Collection({str(self.folder)!r})"

    def close(self) -> None:
        """Let go of files and memory. Using the collection again opens it again."""
        self._db.close()
        self._models = Models(self._db, self.device)
        self._searcher = Searcher(self._db, self._models)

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
        ray: str | None = None,
        **table_options: Unpack[TableArguments],
    ) -> IndexReport:
        """Bring the collection in step with folders, pictures, tables, data frames, records or ready vectors.

        With no source, refresh all that it knows. Only new and changed pictures are embedded.
        """
        from lookalike.ingest.planning import Planner, spread
        from lookalike.ingest.sync import Sync

        db, targets, options = self._db, spread(sources), given_options(table_options)
        ModelChoice().changed(model, speed, input_size, resize)
        if not os.path.exists(db.file) and sources:
            Planner([], name, append, options).plan(targets)  # a mistyped source leaves no folder behind
        with on_cluster(ray), db.bulk_job(create=bool(sources)):
            active = spaces.active_space(db) if sources else spaces.required_space(db)
            has_model = active and (active.model.name or not sources)
            wanted = (active.model if active and has_model else ModelChoice()).changed(model, speed, input_size, resize)
            planner = Planner(read_sources(db), name, append, options)
            sync = Sync(db, planner, lambda ready: self._models.space_for(ready, wanted if model else None))
            for scan in planner.plan(targets) if sources else planner.plan_refresh():
                sync.stage(scan, may_fail=not sources)
            found = sync.ready_spaces
            if len(found) > 1 or (found and sync.has_pictures and not spaces.required_space(db).model.name):
                raise CollectionError("these sources' vectors are not known to be of one model. Say which with --model")
            space = spaces.required_space(db) if found else self._models.space_to_index_in(wanted)
            report = sync.run(
                space, lambda: self._models.of(space).backbone, allow_removals, recheck_urls, self._refresh_index
            )
            self._refresh_index()
            return report

    def reindex(
        self,
        model: ModelName | None = None,
        *,
        speed: str | None = None,
        input_size: InputSize | None = None,
        resize: str | None = None,
        kind: str | None = None,
        recall: float | None = None,
        url: str | None = None,
        back: bool = False,
        ray: str | None = None,
        allow_removals: bool = False,
    ) -> IndexReport:
        """Switch to another model or kind of index, and drop the vectors that no item uses. A stopped run resumes."""
        from lookalike.ingest.reindex import reindex

        with on_cluster(ray), self._db.bulk_job():
            wanted = spaces.required_space(self._db).model.changed(model, speed, input_size, resize)
            return reindex(self._db, self._models, self._searcher, wanted, kind, recall, url, back, allow_removals)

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

        A str is text; a Path, bytes or a PIL image is a picture; an array is a vector;
        an Item or a Match is something in the collection.
        A list combines several of these, each alone or as `(query, weight)`.
        """
        options, parts = Options(k, where, group_by, min_score), parts_of(query, unlike, box)
        if rerank and (len(parts) > 1 or not parts[0].is_picture):
            raise UsageError("re-ranking compares pictures, so its query is one picture")
        with self._db.errors():
            if rerank:
                return Results(
                    reranked(self._db, self._searcher, self.model, parts[0], options, self.thumbnail), self.thumbnail
                )
            return Results(self._searcher.search([parts], options)[0], self.thumbnail)

    def search_many(
        self,
        queries: Iterable[Queries],
        k: int = 10,
        *,
        unlike: Queries | None = None,
        where: Where | None = None,
        group_by: str | None = None,
        min_score: float | None = None,
    ) -> list[Results]:
        """The results of each query, which may be the rows of an array. It is quicker than one by one."""
        if isinstance(queries, str | bytes) or not isinstance(queries, Iterable) or getattr(queries, "ndim", 2) != 2:
            raise UsageError("search_many takes a list of queries, or an array with one in each row")
        options, found = Options(k, where, group_by, min_score), []
        with self._db.errors():
            for batch in batched((parts_of(query, unlike, None) for query in queries), _QUERIES_AT_ONCE):
                found += self._searcher.search(batch, options)
        return [Results(matches, self.thumbnail) for matches in found]

    def export(self, out: str | os.PathLike[str]) -> int:
        """Write the vectors, ids, paths and metadata to an .npz or a Parquet file. Returns how many there are."""
        from lookalike.export.vectors import check_name, export

        with self._db.reading():
            return export(self._db, self._searcher.view(), check_name(out))

    def duplicates(
        self,
        against: Any = None,
        *,
        similar: bool = False,
        prefer: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
        **table_options: Unpack[TableArguments],
    ) -> "Duplicates":
        """Groups of identical files and of edited copies, the best one first. It changes no file.

        `against` is any source, or a tuple of them. Those pictures are checked against the collection, and not added.
        """
        from lookalike.duplicates.finder import Finder

        folders = [prefer] if isinstance(prefer, str | os.PathLike) else prefer
        sources = against if isinstance(against, tuple) else () if against is None else (against,)
        if not sources and given_options(table_options):
            raise UsageError("options for a table go with --against")
        preferred = [os.fspath(one) for one in folders]
        with self._db.errors(), closing(Finder(self._db, self._searcher, similar, preferred)) as finder:
            if not sources:
                return finder.within()
            with (
                tempfile.TemporaryDirectory(prefix="lookalike-") as folder,
                Scratch(folder, device=self.device) as scratch,
            ):
                with scratch._db.bulk_job(create=True), scratch._db.writing():
                    spaces.activate(scratch._db, scratch._models.save_space(self.model))
                skipped = scratch.index(*sources, **table_options).skipped
                if skipped and not items.count_items(scratch._db):
                    raise PictureError(str(skipped[0]))
                name = ", ".join(
                    os.fspath(one) if isinstance(one, str | os.PathLike) else "the pictures" for one in sources
                )
                found = finder.against(scratch._db, name)
                return replace(found, skipped=skipped + found.skipped)

    def not_duplicates(
        self, first: str | os.PathLike[str] | Item, second: str | os.PathLike[str] | Item, mark: bool = True
    ) -> None:
        """Remember that two pictures, by path or id, never belong in one group. `mark=False` takes that back."""
        feedback.mark_distinct(self._db, first, second, mark)

    def move_duplicates(
        self,
        found: "Duplicates",
        folder: str | os.PathLike[str],
        *,
        copies: bool = False,
        across_sources: bool = False,
        dry_run: bool = False,
    ) -> "Moves":
        """Move each group's extra files to a folder that is not indexed: by default, identical ones within a source."""
        from lookalike.duplicates.moving import Mover

        with self._db.bulk_job():
            moves = Mover(self._db, os.fspath(folder), copies, across_sources, dry_run).run(found)
            self._refresh_index()
            return moves

    def undo_moves(self, dry_run: bool = False) -> "Moves":
        """Put back all that `move_duplicates` moved, and index it again."""
        from lookalike.duplicates.moving import undo

        with self._db.bulk_job():
            moves = undo(self._db, dry_run)
        if not dry_run and (pictures := [path for _, path in moves.moved if is_picture_name(path)]):
            self.index(*pictures)
        return moves

    def remove(self, *ids: str | os.PathLike[str] | Item | Iterable[str], source: str | None = None) -> int:
        """Remove products by id, pictures by path, all under a folder, or a whole source. Files stay.

        Returns how many items went.
        """
        groups = (one if isinstance(one, Iterable) and not isinstance(one, str) else [one] for one in ids)
        targets = [target if isinstance(target, Item) else str(target) for group in groups for target in group]
        if not ids and not source:
            raise UsageError("name what to remove: ids, paths or --source")
        removed = editing.remove(self._db, targets, source) if targets or not ids else 0
        if any((self.folder / KEPT_PICTURES).glob("?" * 64 + "*")):
            with suppress(CollectionError), self._db.bulk_job():  # beside a bulk job, a later one does it
                items.prune_kept_pictures(self._db)
        with self._db.errors():
            self._refresh_index(wait=False)
        return removed

    def add(self, picture: Any, id: str | None = None, metadata: Mapping[str, Any] | None = None) -> Match:
        """Keep one picture (bytes, or a PIL image) in the collection. Unlike `index`, it works beside a bulk job."""
        from lookalike.ingest import uploads

        with self._db.errors():
            key = uploads.add(self._db, self._models, picture, id, metadata or {})
            self._searcher.tell_database()
            return items.required_item(self._db, key).as_match(0)

    def change(self, key: int, metadata: Mapping[str, Any]) -> Match:
        """Set some metadata of an item that `add` made."""
        from lookalike.ingest import uploads

        with self._db.errors():
            uploads.change(self._db, key, metadata)
            self._searcher.tell_database()
            return items.required_item(self._db, key).as_match(0)

    def items(self, item: Item, where: Where | None = None) -> list[Match]:
        """The pictures that an id or a key names and that pass, with scores of 0."""
        db = self._db
        with db.reading():
            found = items.read_items(db, [item.key] if item.key else items.keys_of(db, item.id))
            keys = np.array(sorted(found), np.int64)
            keys = keys[Selector(db, keys).keeps(self._searcher.filter(where), read_sources(db))] if where else keys
            return [found[key].as_match(0) for key in keys.tolist()]

    def browse(self, k: int = 60, *, offset: int = 0, where: Where | None = None) -> tuple[Results, int]:
        """Some of the items that pass, in the order in which they were added, and how many pass."""
        with self._db.errors():
            matches, total = self._searcher.browse(k, offset, where)
        return Results(matches, self.thumbnail), total

    def facets(self) -> list[Facet]:
        """For each column, its values with their counts, or its range."""
        with self._db.errors():
            return self._searcher.facets()

    def mark(self, query: Queries, item: Item | Match, same: bool | None) -> None:
        """Say that an item is the same thing as a picture or another item, or is not. None takes the mark back."""
        feedback.mark(self._db, parts_of(query, None, None)[0], item.key or 0, same)

    def marked(self, key: int) -> tuple[list[int], list[int]]:
        """The keys of the items that are marked as the same thing as this one, and as different."""
        with self._db.reading():
            return feedback.marked(self._db, key)

    def marks_table(self) -> str:
        """The marks as CSV."""
        with self._db.reading():
            return feedback.as_table(self._db)

    def as_dataset(self) -> list[dict[str, Any]]:
        """What `evaluate` and `tune` read of a collection: its marks as pairs, or if it has none, its items."""
        with self._db.reading():
            return feedback.as_dataset(self._db)

    def warm_up(self) -> None:
        """Load the model and the index now, for a process that will answer many queries from many threads."""
        self.browse(1)
        with suppress(CollectionError):  # ready vectors may have no model
            self.model.backbone.stay_resident()

    def tidy(self) -> None:
        """Take short writes into the index, if enough of them have gathered."""
        self._refresh_index(wait=False)

    def relocate(self, old: str | os.PathLike[str], new: str | os.PathLike[str]) -> int:
        """Say that a folder, a table or a named source has moved. Returns how many items followed."""
        with self._db.bulk_job():
            moved = editing.relocate(self._db, os.fspath(old), os.fspath(new))
            self._refresh_index()
            return moved

    @property
    def model(self) -> "Model":
        """The model that the collection's vectors come from."""
        with self._db.errors():
            return self._models.of(spaces.required_space(self._db))

    def sample(self, size: int, where: Where | None = None, for_text: bool = False) -> tuple[Results, Vectors, int]:
        """A seeded sample of the items that pass, with scores of 0; their vectors; and how many pass."""
        db = self._db
        with db.reading():
            keys, sources, view = items.all_keys(db), read_sources(db), self._searcher.view(for_text)
            keys = keys[Selector(db, keys).keeps(parse_filter(where, filterable_columns(sources)), sources)]
            chosen = sorted(np.random.default_rng(0).permutation(keys)[:size].tolist())
            found = items.read_items(db, chosen)
            matches = Results((found[key].as_match(0) for key in chosen), self.thumbnail)
            return matches, view.head(spaces.item_vectors(db, view.space, chosen)), len(keys)

    def thumbnail(self, match: Match, side: int = THUMBNAIL_SIDE) -> bytes | None:
        """A JPEG with no EXIF: the stored one or, if that is too small, one from the file. It fetches nothing."""
        with self._db.errors():
            stored = items.item_thumbnail(self._db, match.key)
        return stored if stored and side <= THUMBNAIL_SIDE else file_thumbnail(match.path, match.box, side) or stored

    def exists(self) -> bool:
        """Whether an `index` has made it."""
        with suppress(CollectionError), self._db.errors():
            return spaces.active_space(self._db) is not None
        return False

    def info(self) -> Info:
        with self._db.reading():
            return summarise(self._db, self._searcher)

    def _refresh_index(self, wait: bool = True) -> None:
        self._searcher.keep_up(wait)


class Scratch(Collection):
    """One that is filled and read, and never searched."""

    def _refresh_index(self, wait: bool = True) -> None:
        pass
