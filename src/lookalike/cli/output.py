"""Results go to standard output, and everything else to standard error."""

import json
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from lookalike.images.formats import RAW_ADVICE, RAW_EXTENSIONS
from lookalike.progress import count
from lookalike.reports.sheets import printable, size, text_table

if TYPE_CHECKING:
    from lookalike.results import IndexInfo, IndexReport

_LISTED_SKIPS = 20


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell(record.getMessage())


def tell(message: str) -> None:
    click.echo(printable(message), err=True)


def print_json(result: dict[str, Any]) -> None:
    click.echo(json.dumps(result))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    click.echo("\n".join(text_table(rows)))


def describe_index(index: "IndexInfo") -> str:
    recall = " and ".join(f"{share:.3f} for {kind}" for kind, share in index.recall.items())
    if index.url:
        parts = [f"{index.kind} at {index.url}", " and ".join(index.collections)]
        parts += [f"recall@10 {recall} (target {index.target_recall:g})"] * bool(recall)
        return ", ".join(filter(None, parts + [f"{count(index.unsent, 'change')} not yet sent"] * bool(index.unsent)))
    return (
        f"{index.kind}{' (auto)' * (index.asked_kind == 'auto')}, "
        + ("exact" if index.kind == "flat" else f"recall@10 {recall} (target {index.target_recall:g})")
        + f", {size(index.memory_bytes)} in memory, {size(index.disk_bytes)} on disk"
    )


def print_skipped(skipped: Sequence[object]) -> None:
    for one in skipped[:_LISTED_SKIPS]:
        tell(f"Skipped {one}")
    if len(skipped) > _LISTED_SKIPS:
        tell(f"Skipped {len(skipped) - _LISTED_SKIPS:,} more; --json lists them all")


def print_report(report: "IndexReport", summary: str, as_json: bool) -> None:
    """What a bulk job left out, then its summary."""
    if as_json:
        return print_json(report.as_dict())
    print_skipped(report.skipped)
    click.echo(printable(summary))
    if report.passed_over:
        kinds = ", ".join(f"{number:,} {extension}" for extension, number in report.passed_over.items())
        click.echo(printable(f"Passed over {count(sum(report.passed_over.values()), 'other file')}: {kinds}"))
        if RAW_EXTENSIONS & report.passed_over.keys():
            tell(RAW_ADVICE)
    return None
