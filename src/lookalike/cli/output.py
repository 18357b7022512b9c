"""Results go to standard output, and everything else to standard error."""

import json
import logging
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lookalike.images.formats import RAW_ADVICE, RAW_EXTENSIONS
from lookalike.progress import count
from lookalike.sheets import printable

if TYPE_CHECKING:
    from lookalike.results import IndexReport

_LISTED_SKIPS = 20


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result))


def width(text: str) -> int:
    """In a terminal's cells."""
    return sum(
        0 if unicodedata.combining(letter) else 1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
    )


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (room - width(cell)) for cell, room in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())


def print_report(report: "IndexReport", summary: str, as_json: bool) -> None:
    """What a bulk job left out, then its summary."""
    if as_json:
        return print_json(report.as_dict())
    for skipped in report.skipped[:_LISTED_SKIPS]:
        tell(f"Skipped {skipped}")
    if len(report.skipped) > _LISTED_SKIPS:
        tell(f"Skipped {len(report.skipped) - _LISTED_SKIPS:,} more; --json lists them all")
    click.echo(printable(summary))
    if report.passed_over:
        kinds = ", ".join(f"{number:,} {extension}" for extension, number in report.passed_over.items())
        click.echo(printable(f"Passed over {count(sum(report.passed_over.values()), 'other file')}: {kinds}"))
        if RAW_EXTENSIONS & report.passed_over.keys():
            tell(RAW_ADVICE)
    return None
