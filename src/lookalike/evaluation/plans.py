"""Which tasks a dataset allows."""

from dataclasses import replace

from lookalike.datasets.dataset import Dataset
from lookalike.errors import SourceError
from lookalike.evaluation import protocols
from lookalike.evaluation.protocols import Mask, Selection
from lookalike.evaluation.tasks import TASKS, Task
from lookalike.metrics import Integers
from lookalike.progress import count


class Plan:
    def __init__(self, data: Dataset, chosen: Selection, labels: list[str], wanted: list[str], reid: bool) -> None:
        self.data, self.chosen, self._wanted, self._reid = data, chosen, wanted or TASKS, reid
        self.captions: list[str] = []
        self._is_silent: Mask | None = None
        self._labels = labels or list(filter(None, [protocols.label_column(data)]))

    def silence(self, rows: Mask, notes: list[str]) -> None:
        """Keep the pictures that a model was tuned on from asking. They can still be found."""
        chosen = self.chosen
        if not (silenced := rows & chosen.is_query).any():
            return
        if silenced.sum() == chosen.is_query.sum():
            raise SourceError(
                f"{self.data.name}: the model was tuned on every query here, so its figures would flatter it. "
                "Judge other pictures, or give --include-trained"
            )
        notes.append(
            f"Not scored as queries: {count(silenced.sum(), 'picture')} that a model was tuned on "
            "(--include-trained scores them)."
        )
        self.chosen, self._is_silent = replace(chosen, is_query=chosen.is_query & ~rows), rows

    def tasks(self, usable: Mask, content: Integers | None, notes: list[str]) -> list[Task]:
        data, rows = self.data, self.chosen.rows
        self.captions, by_caption = protocols.caption_tasks(data, rows[usable[rows]], self._is_silent)
        tasks, refusals = [], []
        for label in self._labels if TASKS[0] in self._wanted else ():
            try:
                tasks.append(protocols.picture_task(data, self.chosen, usable, label, content, self._reid, notes))
            except SourceError as error:
                refusals.append(error)
        tasks += (task for task in by_caption if task.name in self._wanted)
        if not tasks:
            raise refusals[0] if refusals else self._nothing_to_judge()
        notes += (f"{error}." for error in refusals)
        return tasks

    def _nothing_to_judge(self) -> SourceError:
        needs = ["labels (a column `label`, --label-column, or subfolders)"] * (TASKS[0] in self._wanted)
        if set(self._wanted) & set(TASKS[1:]):
            needs.append("two or more captions (a column `text`, --text-column, or x.txt beside x.jpg)")
        wanted = " or ".join(needs) if self.data.vectors is None else "an array `labels`, for image-to-image"
        return SourceError(
            f"{self.data.name} has nothing to judge by. It needs {wanted}.{protocols.column_hint(self.data)}"
        )
