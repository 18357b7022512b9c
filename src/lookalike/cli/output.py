"""Print results to standard output, and everything else to standard error."""

import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lookalike.images.formats import RAW_ADVICE, RAW_EXTENSIONS
from lookalike.progress import count
from lookalike.reports.terminal import text_table
from lookalike.reports.text import format_bytes, printable

if TYPE_CHECKING:
    from lookalike.results import IndexInfo, IndexReport

_LISTED_SKIPS = 20


class NoticeHandler(logging.Handler):
    """Prints the library's log records as notices."""

    def emit(self, record: logging.LogRecord) -> None:
        print_notice(record.getMessage())


def print_notice(message: str) -> None:
    """Print a line to standard error."""
    click.echo(printable(message), err=True)


def print_json(result: dict[str, Any]) -> None:
    """Print one JSON object."""
    click.echo(json.dumps(result))


def print_result(result: dict[str, Any], sentence: str, as_json: bool) -> None:
    """Print a short result as JSON or as a sentence."""
    if as_json:
        print_json(result)
    else:
        click.echo(printable(sentence))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print rows with their columns aligned."""
    click.echo("\n".join(text_table(rows)))


def describe_index(index: "IndexInfo") -> str:
    """Describe an index in one line."""
    recalls = " and ".join(f"{share:.3f} for {kind}" for kind, share in index.recall.items())
    recall = f"recall@10 {recalls} (target {index.target_recall:g})"
    if not index.url:
        kind = f"{index.kind} (auto)" if index.asked_kind == "auto" else index.kind
        quality = "exact" if index.kind == "flat" else recall
        sizes = f"{format_bytes(index.memory_bytes)} in memory, {format_bytes(index.disk_bytes)} on disk"
        return f"{kind}, {quality}, {sizes}"
    parts = [f"{index.kind} at {index.url}"]
    if index.collections:
        parts.append(" and ".join(index.collections))
    if index.recall:
        parts.append(recall)
    if index.unsent:
        parts.append(f"{count(index.unsent, 'change')} not yet sent")
    return ", ".join(parts)


def print_skipped(skipped: Sequence[object]) -> None:
    """List the first of the things that were skipped."""
    for one in skipped[:_LISTED_SKIPS]:
        print_notice(f"Skipped {one}")
    if len(skipped) > _LISTED_SKIPS:
        print_notice(f"Skipped {len(skipped) - _LISTED_SKIPS:,} more; --json lists them all")


def print_report(report: "IndexReport", summary: str, as_json: bool) -> None:
    """Print what a bulk job left out, and its summary."""
    if as_json:
        print_json(report.as_dict())
        return
    print_skipped(report.skipped)
    for cell in report.odd_cells[:_LISTED_SKIPS]:
        print_notice(str(cell))
    if len(report.odd_cells) > _LISTED_SKIPS:
        print_notice(f"{count(len(report.odd_cells) - _LISTED_SKIPS, 'more odd cell')}; --json lists them all")
    click.echo(printable(summary))
    if report.passed_over:
        kinds = ", ".join(f"{number:,} {extension}" for extension, number in report.passed_over.items())
        click.echo(printable(f"Passed over {count(sum(report.passed_over.values()), 'other file')}: {kinds}"))
        if RAW_EXTENSIONS & report.passed_over.keys():
            print_notice(RAW_ADVICE)
