"""A tuned model's card, in Markdown."""

import re
from collections.abc import Iterable

from lookalike.reports.terminal import bullets, join_paragraphs
from lookalike.reports.text import printable
from lookalike.training.results import Table, Tuned

_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>|#!]")


def model_card(tuned: Tuned) -> str:
    """Return the card: what was kept, how to use it, its metrics and the notes."""
    usage = [
        f"Its vectors have {tuned.dimensions} dimensions. The backbone's licence applies to it too.",
        "Give this folder to `lookalike` as `--model`.",
    ]
    paragraphs = [[f"# {_escape(tuned.title)}"], [_escape(tuned.verdict)], usage]
    for table in tuned.tables():
        paragraphs.append([_escape(table.heading)])
        paragraphs.append(_markdown_table(table))
    notes = "".join(f"{line}\n" for line in bullets(map(_escape, tuned.notes)))
    return f"{join_paragraphs(paragraphs)}\n\n{notes}"


def _markdown_table(table: Table) -> list[str]:
    rule = ["---"] * len(table.header)
    return [_markdown_row(cells) for cells in (table.header, rule, *table.rows)]


def _markdown_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape, cells))} |"


def _escape(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", printable(text))
