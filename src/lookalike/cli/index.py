"""`lookalike index`."""

import time
from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_notice, print_report
from lookalike.progress import count


@click.command("index")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@options.collection_option
@click.option("--name", help="Name the source, so that a table under another file name updates it.")
@click.option("--append", is_flag=True, help="Add and update only: the source is a delta.")
@click.option("--allow-removals", is_flag=True, help="Remove what is gone even if that is much of a source.")
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave matching files and folders out, from now on.")
@click.option("--forget-excludes", is_flag=True, help="Drop the patterns that a folder remembers.")
@click.option("--recheck-urls/--no-recheck-urls", default=True, help="Ask whether known URLs have changed.")
@options.model_options()
@options.regions_option
@options.ray_option
@options.table_options()
@options.output_options
def command(sources: tuple[str, ...], device: str | None, as_json: bool, **arguments: Any) -> None:
    """Add folders, tables or ready vectors, or update them.

    Only new and changed pictures are embedded. With no SOURCE, refresh all that the collection knows.
    """
    started = time.monotonic()
    report = options.open_collection(device).index(*sources, **arguments)
    summary = (
        f"{report.added:,} added, {report.updated:,} updated, {report.removed:,} removed, "
        f"{report.unchanged:,} unchanged, {len(report.skipped):,} skipped "
        f"({count(report.embedded, 'picture')} embedded, {time.monotonic() - started:.1f} s)"
    )
    print_report(report, summary, as_json)
    for failure in report.failed:
        print_notice(f"Error: {failure}")
    if report.failed:
        raise SystemExit(1)
