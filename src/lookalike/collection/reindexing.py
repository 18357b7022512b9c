"""Moving a collection to another model. The old vectors are searched until the new ones are complete."""

from collections.abc import Iterator

from lookalike.collection.models import Models
from lookalike.collection.pipeline import Pipeline, Read
from lookalike.encoders.choices import ModelChoice
from lookalike.errors import CollectionError
from lookalike.progress import count
from lookalike.results import IndexReport, Skipped
from lookalike.store import items, spaces
from lookalike.store.database import Database, to_text
from lookalike.store.staging import Task, pages

_LACKING = """NOT EXISTS
    (SELECT 1 FROM vectors WHERE (space, vectors.digest, vectors.box) = (?2, items.digest, items.box))"""


def reindex(db: Database, models: Models, wanted: ModelChoice, allow_removals: bool) -> IndexReport:
    model, before = models.load(wanted), spaces.required_space(db)
    with db.writing():
        space = models.save_space(model)
    report = IndexReport()
    changed: list[Read] = []  # these have no vector in the old space, so they are written with the switch

    def write(read: Read) -> None:
        if read.digest != read.task.digest:
            changed.append(read)

    def skip(task: Task, reason: str) -> None:
        report.skipped.append(Skipped(items.path_of(db, task.location), reason))

    total = db.one(f"SELECT count(*) FROM items WHERE key > ?1 AND {_LACKING}", (0, space.id))
    pipeline = Pipeline(db, space, lambda: model.backbone)
    pipeline.run(_tasks(db, space), total, write, skip)

    with db.writing():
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
        report.updated, report.embedded = max(0, total - report.removed), pipeline.embedded
        report.unchanged = max(0, items.count_items(db) - report.updated)
    items.prune_kept_pictures(db)
    models.prune(space.model, before.model)  # a search that is under way may still want the old one
    return report


def _tasks(db: Database, space: spaces.Space) -> Iterator[Task]:
    statement = f"SELECT key, location, box, digest, source FROM items WHERE key > ?1 AND {_LACKING} ORDER BY key"
    for key, location, box, digest, source in pages(db, statement, space.id):
        yield Task(key, to_text(location), box, key, digest, None, source)  # no stamp: the bytes are needed
