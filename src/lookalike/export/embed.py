"""Embed any sources straight to a file: list them, embed with a resumable cache, and write."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from lookalike.embedding.caches import StoreCache
from lookalike.embedding.embedder import Embedder
from lookalike.embedding.ray_cluster import check_ray_address
from lookalike.embedding.records import CacheKey, Request, Result
from lookalike.errors import CollectionError, LookalikeError, SourceError, UsageError, disk_failure
from lookalike.export.checkpoint import checkpoint_folder
from lookalike.export.vectors import check_output_path, write_vectors
from lookalike.ingest.standalone import Listing, list_sources
from lookalike.models.arguments import AnyModel, LoadedModel, choose_model
from lookalike.models.choices import InputSize, ModelChoice
from lookalike.models.devices import resolve_device
from lookalike.models.heads import Head
from lookalike.models.model import Model
from lookalike.parallel import batched
from lookalike.results import IndexReport, Skipped
from lookalike.sources.tables.options import TableArguments
from lookalike.sources.tars import MEMBER_STAMP_PREFIX
from lookalike.store.export import PendingRows, Row
from lookalike.store.schema import KEPT_PICTURES

_ROWS_PER_COMMIT = 1000


class _RowTag(NamedTuple):
    """Which listed row a request is for."""

    key: int
    table: str | None
    table_row: int | None


def embed(
    *sources: Any,
    out: str | os.PathLike[str],
    model: AnyModel | None = None,
    speed: str | None = None,
    input_size: InputSize | None = None,
    resize: str | None = None,
    device: str | None = None,
    ray: str | None = None,
    **table_options: Unpack[TableArguments],
) -> IndexReport:
    """Write an .npz or a Parquet file as `Collection.export` does, in the sources' order. A stopped run resumes."""
    target = check_output_path(out)
    if not sources:
        raise UsageError("embed takes at least one source")
    choice = choose_model(model, speed, input_size, resize)
    tuning = model.tuning if isinstance(model, LoadedModel) else None
    device = resolve_device(device)
    check_ray_address(ray)
    try:
        with (
            checkpoint_folder(target, choice) as folder,
            list_sources(sources, folder.parent, table_options) as listing,
        ):
            if listing.ready_vectors and not model:
                loaded, cache = _open_for_ready_vectors(listing, folder, device)
            else:
                loaded = Model(choice, tuning, device)
                _check_ready_vectors(listing, loaded)
                cache = _open_cache(folder, loaded)
            with closing(cache), cache.db.errors():
                rows = _add_rows(listing, cache, folder.parent)
                report = _embed_rows(listing, rows, Embedder(loaded, cache, ray=ray)) if loaded else IndexReport()
                _complete_report(report, listing, added=len(rows))
                if not report.added:
                    example = f", such as {report.skipped[0]}" if report.skipped else ""
                    raise SourceError(f"{target} was not written: there is no picture that can be read{example}")
                write_vectors(rows, loaded.heads.pictures if loaded else Head(), target)
    except OSError as error:
        raise LookalikeError(f"cannot write {disk_failure(error, target)}") from None
    return report


def _open_cache(folder: Path, model: Model) -> StoreCache:
    """Its space names the whole model, a tuned one too, since the file takes its `model` from there."""
    return StoreCache.for_space(folder, model.backbone.fingerprint, model.choice, model.backbone.dimensions)


def _open_for_ready_vectors(listing: Listing, folder: Path, device: str) -> tuple[Model | None, StoreCache]:
    """Open a cache in the space that the ready vectors name. Load their model only if there are pictures too."""
    sources = list(listing.ready_vectors.values())
    fingerprints = {source.fingerprint or f"unknown-{source.dimensions}" for source in sources}
    first = sources[0]
    choice = first.model if first.fingerprint else None
    if choice and os.path.isabs(choice.name) and choice.revision:
        choice = None  # a tuned model, whose folder may hold another by now
    has_pictures = len(listing) > sum(source.size for source in sources)
    is_one_space = len(fingerprints) == 1 and len({source.dimensions for source in sources}) == 1
    if not is_one_space or (has_pictures and not choice):
        raise CollectionError("these sources' vectors are not known to be of one model. Say which with --model")
    if has_pictures and choice:
        model = Model(choice, device=device)
        _check_ready_vectors(listing, model)
        return model, _open_cache(folder, model)
    return None, StoreCache.for_space(folder, fingerprints.pop(), choice or ModelChoice(""), first.dimensions)


def _check_ready_vectors(listing: Listing, model: Model) -> None:
    """Raise unless all ready vectors can be the model's."""
    for source in listing.ready_vectors.values():
        if model.heads.pictures:
            raise SourceError(f"{source.name}: ready vectors are a backbone's, so --model cannot have a tuned head")
        if source.fingerprint not in (None, model.fingerprint):
            raise SourceError(f"{source.name} was made with another model than {model.choice}")
        if source.dimensions != model.dimensions:
            raise SourceError(
                f"{source.name}: every row from row 0 on has {source.dimensions} numbers, "
                f"where {model.dimensions} belong"
            )


def _add_rows(listing: Listing, cache: StoreCache, listing_folder: Path) -> PendingRows:
    """Return a row for each listed entry. Those that bring their vectors are finished already."""
    rows = PendingRows(cache.db, cache.space)
    rows.create()
    kept_pictures = os.path.join(os.path.realpath(listing_folder), KEPT_PICTURES, "")
    for batch in batched(enumerate(listing), _ROWS_PER_COMMIT):
        with cache.writing():
            for key, listed in batch:
                entry = listed.entry
                name = entry.id.replace(kept_pictures, f"{KEPT_PICTURES}/")  # as a collection names one given in memory
                row = Row(name, entry.location, entry.box, entry.metadata)
                rows.add(key, row, shows_facts=listed.source.kind in ("folder", "files"))
                if listed.vector is not None:
                    digest = hashlib.sha256(listed.vector.tobytes()).digest()
                    cache.save_vector(CacheKey(digest, entry.box), listed.vector)
                    rows.finish(key, digest)
    return rows


def _embed_rows(listing: Listing, rows: PendingRows, embedder: Embedder) -> IndexReport:
    """Finish the rows whose pictures can be read, and report the others."""
    report = IndexReport()

    def on_result(result: Result) -> None:
        tag: _RowTag = result.request.tag
        if result.error:
            report.skipped.append(Skipped(result.request.location, result.error, tag.table, tag.table_row))
        else:
            rows.finish(tag.key, result.digest)

    embedder.embed_stream(_requests(listing), len(listing) - len(rows), on_result)
    report.embedded = embedder.embedded
    return report


def _requests(listing: Listing) -> Iterator[Request]:
    for key, listed in enumerate(listing):
        if listed.vector is not None:
            continue
        # A member's stamp says where it lies in its shard. Any other would say that the picture need not be read.
        is_member = listed.stamp is not None and listed.stamp.startswith(MEMBER_STAMP_PREFIX)
        stamp = listed.stamp if is_member else None
        yield Request(listed.entry.location, listed.entry.box, stamp, _RowTag(key, listed.table, listed.entry.row))


def _complete_report(report: IndexReport, listing: Listing, added: int) -> None:
    report.added = added
    report.passed_over = listing.passed_over
    report.skipped += listing.skipped
    report.skipped.sort(key=lambda skipped: (skipped.table or "", skipped.row or 0, skipped.path))
