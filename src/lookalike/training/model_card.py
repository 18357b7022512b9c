"""A tuned model's folder as people see it: its card, its report, and the care not to overwrite anything else."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lookalike.errors import LookalikeError
from lookalike.evaluation import charts
from lookalike.evaluation.report_page import STYLE, html_list, html_table
from lookalike.files import write_whole
from lookalike.models.adapters import RECORD, Tuning, write_tuning
from lookalike.reports.sheets import as_html, document, printable
from lookalike.training.results import Trial, Tuned

SPLIT_FILE = "split.jsonl"


def check_destination(folder: Path) -> None:
    """It must be new, empty, or an earlier tuned model. Only files that `tune` wrote are replaced."""
    nearest = next(one for one in (folder, *folder.parents) if one.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise LookalikeError(f"cannot write {folder}: {nearest} is not a writable folder")
    is_ours = (folder / RECORD).exists()
    others = (
        [] if nearest != folder else [path for path in folder.iterdir() if not path.name.startswith((".", "tuned-"))]
    )
    if others and not is_ours:
        raise LookalikeError(f"{folder} holds other files, such as {others[0].name}. Name a new folder with --out")


def save(tuned: Tuned, tuning: Tuning, folder: Path, split: Iterable[str] | None) -> None:
    check_destination(folder)
    write_tuning(tuning, folder)
    write_whole(folder / "README.md", _card(tuned).encode())
    write_whole(folder / "report.html", tuned.html().encode())
    if split is not None:
        write_whole(folder / SPLIT_FILE, "".join(split).encode())


def _card(tuned: Tuned) -> str:
    def text(words: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|#!])", r"\\\1", printable(words))

    lines = [f"# {text(tuned.title)}", "", text(tuned.verdict), ""]
    lines += [f"Its vectors have {tuned.dimensions} dimensions. The backbone's licence applies to it too."]
    lines += ["Give this folder to `lookalike` as `--model`."]
    for heading, (header, *rows) in tuned.tables():
        lines += ["", text(heading), ""]
        lines += (f"| {' | '.join(map(text, row))} |" for row in (header, ["---"] * len(header), *rows))
    return "\n".join([*lines, "", *(f"- {text(note)}" for note in tuned.notes), ""])


def report_page(tuned: Tuned) -> str:
    parts = [f"<p>{as_html(tuned.verdict)}</p>", *html_list("", [*tuned.notes, *tuned.plan.advice])]
    for heading, rows in tuned.tables():
        title, _, description = heading.partition(": ")
        parts += [
            f"<h3>{as_html(title)}</h3><p>{as_html(description[0].upper() + description[1:])}.</p>",
            html_table(rows),
        ]
    parts += ['<h2>The test split by PCA</h2><div class="charts">', *map(charts.scatter, tuned.scatters), "</div>"]
    for trial in (trial for trial in tuned.trials if trial.curve and trial.curve.points):
        parts += [f"<h2>Training</h2><p>{as_html(f'{trial.task}: {trial.recipe}')}.</p>", _curves(trial)]
    return document(tuned.title, "".join(parts), STYLE)


def _curves(trial: Trial) -> str:
    assert trial.curve is not None
    losses, points = np.array(trial.curve.losses), trial.curve.points
    steps = np.flatnonzero(~np.isnan(losses))
    groups = np.array_split(steps, min(60, math.ceil(len(steps) / 3))) if len(steps) else []
    loss = {"loss": [(float(group.mean()) + 1, float(losses[group].mean())) for group in groups]}
    figures = {name: [(point[0], point[n]) for point in points] for n, name in ((1, "recall@1"), (2, "map@r"))}
    drawn = [charts.lines("Training loss", "step", loss)] if groups else []
    return f'<div class="charts">{"".join(drawn)}{charts.lines("Validation", "step", figures)}</div>'
