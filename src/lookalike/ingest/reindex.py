"""Moving a collection to another model. The old vectors are searched until the new ones are complete."""

from collections.abc import Iterator

from lookalike.embedding.active_model import Models
from lookalike.embedding.pipeline import Pipeline, Read
from lookalike.errors import CollectionError, ConflictError
from lookalike.indexes import build
from lookalike.models.choices import ModelChoice
from lookalike.progress import count
from lookalike.results import IndexReport, Skipped
from lookalike.search.searcher import Searcher
from lookalike.sources.tars import MEMBER_MARK
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_text
from lookalike.store.staging import Task, pages

_LACKING = """NOT EXISTS
    (SELECT 1 FROM vectors WHERE (space, vectors.digest, vectors.box) = (?2, items.digest, items.box))"""
_COUNT = f"SELECT count(*) FROM items WHERE key > ?1 AND {_LACKING}"


def reindex(
    db: Database,
    models: Models,
    searcher: Searcher,
    wanted: ModelChoice,
    kind: str | None,
    recall: float | None,
    url: str | None,
    back: bool,
    allow_removals: bool,
) -> IndexReport:
    """Under the lock for bulk jobs."""
    choice = build.read_choice(db).changed(kind, recall, url)
    if kind:
        choice.require_trainable(items.count_items(db))
    active = spaces.required_space(db).model
    if back and (wanted != active or not spaces.previous_model(db)):
        raise ConflictError("there is no earlier model to go back to, or another model was named as well")
    wanted = (spaces.previous_model(db) if back else None) or wanted
    searcher.reach(choice)  # before any picture is embedded
    report = IndexReport(unchanged=items.count_items(db))
    if wanted.name and (wanted != active or not (kind or recall or url)):
        models.unload()  # the model's folder may have changed since it was loaded
        report = _embed_anew(db, models, wanted, allow_removals)
    searcher.switch(choice)
    return report


def _embed_anew(db: Database, models: Models, wanted: ModelChoice, allow_removals: bool) -> IndexReport:
    model, before = models.load(wanted), spaces.required_space(db)
    with db.writing():
        space = models.save_space(model)
    report = IndexReport()
    changed: list[Read] = []  # these have no vector in the old space, so they are written with the switch

    def write(read: Read) -> None:
        if read.digest != read.task.digest:
            changed.append(read)
            tried.add(read.task.number)

    def skip(task: Task, reason: str) -> None:
        report.skipped.append(Skipped(items.path_of(db, task.location), reason))
        tried.add(task.number)

    total = 0
    tried: set[int] = set()  # keys that get no vector for their digest, since their pictures are gone or changed
    while True:  # until no upload has come in meanwhile
        total += (lacking := db.one(_COUNT, (0, space.id)) - len(tried))
        pipeline = Pipeline(db, space, lambda: model.backbone)
        pipeline.run((task for task in _tasks(db, space) if task.key not in tried), max(0, lacking), write, skip)
        report.embedded += pipeline.embedded
        with db.writing():
            if any(task.key not in tried for task in _tasks(db, space)):
                continue
            _switch(db, space, changed, report, allow_removals)
            report.updated = max(0, total - report.removed)
            report.unchanged = max(0, items.count_items(db) - report.updated)
            if before.model != space.model and before.model.name:
                spaces.save_previous_model(db, before.model)
        break
    items.prune_kept_pictures(db)
    models.prune(space.model, spaces.previous_model(db) or space.model)
    return report


def _switch(db: Database, space: spaces.Space, changed: list[Read], report: IndexReport, allow_removals: bool) -> None:
    for task, digest, stamp in changed:
        db.execute("UPDATE items SET digest = ?, stamp = ? WHERE key = ?", (digest, stamp, task.key))
    items.forget_pictures(db, (read.task.digest or b"" for read in changed))
    report.removed = items.remove_items(db, f"key > ?1 AND {_LACKING}", (0, space.id))
    if report.removed and not allow_removals:
        raise CollectionError(
            f"{count(report.removed, 'picture')} could not be read, such as {report.skipped[0]}. "
            f"The collection still uses {spaces.required_space(db).model}, and the new vectors are kept. "
            "Run the command again when the pictures are back, or with --allow-removals to drop them"
        )
    spaces.activate(db, space)
    spaces.prune_vectors(db, only_if_many=False)


def _tasks(db: Database, space: spaces.Space) -> Iterator[Task]:
    statement = (
        f"SELECT key, location, box, digest, stamp, source FROM items WHERE key > ?1 AND {_LACKING} ORDER BY key"
    )
    for key, location, box, digest, stamp, source in pages(db, statement, space.id):
        # The bytes are needed even if they are unchanged. Only a shard's member has a stamp that helps to get them.
        yield Task(key, to_text(location), box, key, digest, stamp if stamp.startswith(MEMBER_MARK) else None, source)
