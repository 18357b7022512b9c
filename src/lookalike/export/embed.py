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
from lookalike.errors import LookalikeError, SourceError, UsageError, disk_failure
from lookalike.export.checkpoint import checkpoint_folder
from lookalike.export.vectors import check_output_path, write_vectors
from lookalike.ingest.standalone import Listing, list_sources
from lookalike.ingest.target_space import TargetSpace, common_target, declared_target
from lookalike.models.arguments import AnyModel, LoadedModel, choose_model
from lookalike.models.choices import InputSize
from lookalike.models.devices import resolve_device
from lookalike.models.heads import Head
from lookalike.models.model import Model
from lookalike.parallel import batched
from lookalike.results import IndexReport, Skipped
from lookalike.sources.tables.options import TableArguments
from lookalike.sources.tars import member_stamp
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
            needs_model = bool(model) or not listing.ready_vectors  # ready vectors need no default model
            space = _choose_space(listing, Model(choice, tuning, device) if needs_model else None, device)
            cache = StoreCache.for_space(folder, space.fingerprint, space.choice, space.dimensions)
            with closing(cache), cache.db.errors():
                rows = _add_rows(listing, cache, folder.parent)
                report = IndexReport()
                if space.model:
                    report = _embed_rows(listing, rows, Embedder(space.model, cache, ray=ray))
                _complete_report(report, listing, added=len(rows))
                if not report.added:
                    example = f", such as {report.skipped[0]}" if report.skipped else ""
                    raise SourceError(f"{target} was not written: there is no picture that can be read{example}")
                write_vectors(rows, space.model.heads.pictures if space.model else Head(), target)
    except OSError as error:
        raise LookalikeError(f"cannot write {disk_failure(error, target)}") from None
    return report


def _choose_space(listing: Listing, model: Model | None, device: str) -> TargetSpace:
    """Return the model's space, or else the one that the ready vectors name, with its model if there are pictures."""
    ready_vectors = list(listing.ready_vectors.values())
    targets = [declared_target(ready, model) for ready in ready_vectors]  # raises if they cannot be the model's
    if model:
        return TargetSpace.of_model(model)
    has_pictures = len(listing) > sum(ready.size for ready in ready_vectors)
    target = common_target(targets, with_pictures=has_pictures)
    if has_pictures:
        return _choose_space(listing, Model(target.choice, device=device), device)
    return target


def _add_rows(listing: Listing, cache: StoreCache, listing_folder: Path) -> PendingRows:
    """Return a row for each listed entry. Those that bring their vectors are finished already."""
    rows = PendingRows(cache.db, cache.space)
    rows.create()
    kept_pictures = os.path.join(os.path.realpath(listing_folder), KEPT_PICTURES, "")
    for batch in batched(enumerate(listing.read(with_variants=True)), _ROWS_PER_COMMIT):
        with cache.writing():
            for key, listed in batch:
                entry = listed.entry
                name = entry.id.replace(kept_pictures, f"{KEPT_PICTURES}/")  # as a collection names one given in memory
                row = Row(name, entry.location, entry.box, entry.metadata)
                rows.add(key, row, shows_facts=listed.source.kind in ("folder", "files"))
                if entry.variants:
                    rows.add_variants(name, entry.variants)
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
        stamp = member_stamp(listed.stamp)
        tag = _RowTag(key, listed.table, listed.entry.row)
        yield Request(listed.entry.location, listed.entry.box, stamp, tag, listed.source.allowed_hosts)


def _complete_report(report: IndexReport, listing: Listing, added: int) -> None:
    report.added = added
    listing.add_to(report)
    report.skipped.sort(key=lambda skipped: (skipped.table or "", skipped.row or 0, skipped.path))
