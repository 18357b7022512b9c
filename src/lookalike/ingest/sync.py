"""Bringing a collection in step with its sources: list, compare, embed, and only then remove."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from functools import partial

from lookalike.embedding.pipeline import Pipeline, Read
from lookalike.errors import CollectionError, SourceError
from lookalike.images.formats import is_url
from lookalike.ingest.listing import stamped_entries
from lookalike.ingest.planning import TABULAR, Planner, Scan
from lookalike.ingest.ready_vectors import Import
from lookalike.models.encoder import Encoder
from lookalike.progress import count, log
from lookalike.results import Held, IndexReport, Skipped
from lookalike.sources import folders, locations
from lookalike.store import items, spaces
from lookalike.store.database import Database
from lookalike.store.sources import Source, read_sources, save_source
from lookalike.store.staging import Staging, Task

MAX_REMOVED_SHARE = 0.2  # a run that would remove more than this of a source, and more than
MAX_REMOVED_ITEMS = 50  # this many items, has probably been given a cut-off export


class Sync:
    """One run of `index`, under the lock for bulk jobs."""

    def __init__(self, db: Database, planner: Planner, space_for: Callable[[Import], spaces.Space]) -> None:
        self._db, self._planner, self._space_for = db, planner, space_for
        self._staging = Staging(db)
        self._scans: list[Scan] = []
        self._sizes: dict[int, int] = {}  # of the sources, before this run
        self._imports: list[Import] = []
        self.ready_spaces: set[int] = set()
        self.report = IndexReport()

    def stage(self, scan: Scan, may_fail: bool) -> None:
        """Stage what a source lists. Nothing stored changes yet."""
        size_before = len(self._staging.listed)
        try:
            ready = Import(scan) if scan.source.kind == "vectors" else None
            space = self._space_for(ready) if ready else None
            with self._db.errors():
                self._staging.listed.add(scan.source.id, ready.entries() if ready else stamped_entries(self._db, scan))
                if ready:
                    ready.check_ids(self._staging.listed, scan.source.id in items.count_by_source(self._db))
        except (SourceError, CollectionError) as error:
            if not may_fail:
                raise
            self._staging.listed.truncate(size_before)
            self.report.failed.append(str(error) if scan.source.name in str(error) else f"{scan.source.name}: {error}")
        else:
            self._scans.append(scan)
            self._imports += [ready] if ready else []
            self.ready_spaces |= {space.id} if space else set()

    @property
    def has_pictures(self) -> bool:
        return len(self._scans) > len(self._imports)

    def run(
        self,
        space: spaces.Space,
        encoder: Callable[[], Encoder],
        allow_removals: bool,
        recheck_urls: bool,
        now_and_then: Callable[[], None],
    ) -> IndexReport:
        """`now_and_then` is called between commits, so that a long run stays quick to search."""
        db, staging, report = self._db, self._staging, self.report
        with closing(staging):
            with db.writing():
                self._compare()
                first_key = items.reserve_keys(db, len(staging.listed))  # keys follow the listed order

            replaced: list[bytes] = []

            def write(read: Read) -> None:
                staging.record(*read, new_key=first_key + read.task.number - 1)
                if read.task.digest and read.task.digest != read.digest:
                    replaced.append(read.task.digest)

            pipeline = Pipeline(db, space, encoder, now_and_then)
            pipeline.run(staging.tasks(recheck_urls), staging.count_tasks(recheck_urls), write, self._skip)

            for ready in self._imports:
                ready.write(db, staging, space, first_key)
            with db.writing():
                for ready in self._imports:
                    staging.record_rows(ready.scan.source.id, first_key)
                for source in {scan.source.id: scan.source for scan in self._scans}.values():
                    self._remove_missing(source, allow_removals)
                items.forget_pictures(db, replaced)
                if report.removed or replaced or self._imports:
                    spaces.prune_vectors(db, only_if_many=True)
                counts = staging.count_outcomes()
        report.added, report.updated = counts.get("added", 0), counts.get("updated", 0)
        report.unchanged, report.embedded = counts["unchanged"], pipeline.embedded
        report.passed_over = dict(sum((scan.findings.passed_over for scan in self._scans), Counter()).most_common())
        report.skipped += (skipped for scan in self._scans for skipped in scan.findings.skipped)
        report.skipped.sort(key=lambda skipped: (skipped.table or "", skipped.row or 0, skipped.path))
        if report.removed or report.skipped:
            items.prune_kept_pictures(db)
        if report.added:
            self._mention_twins()
        return report

    def _compare(self) -> None:
        staging = self._staging
        for outer, inner in self._planner.absorbed:
            staging.claim(outer.id, inner.id, all_of_it=True)
        for scan in self._scans:
            source, findings = scan.source, scan.findings
            source.columns |= findings.columns
            source.drives = sorted({*source.drives, *findings.drives})
            save_source(self._db, source)
            if source.kind == "folder":
                for loose in (other for other in self._planner.sources if other.kind == "files"):
                    staging.claim(source.id, loose.id, all_of_it=False)
            is_delta = source.kind in TABULAR and not scan.is_complete
            staging.update_metadata(source.id, findings.columns if is_delta else None)
        sizes = items.count_by_source(self._db)
        self._sizes = {scan.source.id: sizes.get(scan.source.id, 0) for scan in self._scans}
        for scan in self._scans:
            if scan.is_complete:
                staging.find_missing(scan.source.id, partial(_is_within, scan.parts))
                self._hold_unsure(scan)

    def _hold_unsure(self, scan: Scan) -> None:
        unsure = scan.findings.unsure
        for key, location in self._staging.missing_locations(scan.source.id) if unsure else ():
            if place := next((place for place in locations.upwards(location) if place in unsure), None):
                what = "the file" if place == location else place
                reason = (
                    f"{what} {unsure[place]}. If they have moved, run `lookalike relocate OLD NEW`; "
                    "if they are gone for good, `lookalike remove` on that path"
                )
                self._staging.hold(key, reason, may_move=unsure[place] == folders.EMPTY)

    def _skip(self, task: Task, reason: str) -> None:
        self._staging.mark(task, "skipped")
        table = None
        if task.row is not None:
            scan = next(scan for scan in self._scans if scan.source.id == task.source)
            table = scan.target if isinstance(scan.target, str) else "records"
        self.report.skipped.append(Skipped(items.path_of(self._db, task.location), reason, table, task.row))

    def _remove_missing(self, source: Source, allow_removals: bool) -> None:
        scans = [scan for scan in self._scans if scan.source is source]
        self._staging.keep_unreplaced(source.id, (name for scan in scans for name in scan.findings.skipped_ids))
        missing, size = self._staging.count_missing(source.id), self._sizes[source.id]
        gone = missing.pop(None, 0)
        if gone > max(MAX_REMOVED_ITEMS, MAX_REMOVED_SHARE * size) and not allow_removals:
            advice = "If that is right, index again with --allow-removals"
            missing[f"that is {gone / size:.0%} of the source, which may be incomplete. {advice}"] = gone
        elif gone:
            self.report.removed += self._staging.remove_missing(source.id)
        for reason, number in missing.items():
            self.report.held.append(Held(source.name, number, reason or ""))
            log.warning("%s: kept %s not found, since %s", source.name, count(number, "item"), reason)
        if not missing and all(scan.is_complete and not scan.parts for scan in scans):  # columns that no item has now
            source.columns = {name: column for scan in scans for name, column in scan.findings.columns.items()}
            save_source(self._db, source)

    def _mention_twins(self) -> None:
        """A new source that repeats an old one is mostly that one, renamed or moved."""
        new = [source for source, size in self._sizes.items() if not size]
        for old in read_sources(self._db) if new else ():
            if old.id in new or not old.location:
                continue
            is_away = not is_url(old.location) and not os.path.exists(old.location)
            is_folder = old.kind in ("folder", "shards")
            same = "digest" if is_folder else "id"
            if (is_away or old.kind == "table") and items.share(self._db, same, old.id, new):
                log.warning(
                    "The source %s has the same %s. To keep only the new one: `lookalike remove --source`. "
                    "Next time, %s",
                    old.name,
                    "pictures, and is not there now" if is_folder else "ids",
                    "`lookalike relocate` follows a move" if is_folder else "--name updates a source",
                )


def _is_within(parts: set[str], location: str) -> bool:
    return not parts or not parts.isdisjoint(locations.upwards(location))
