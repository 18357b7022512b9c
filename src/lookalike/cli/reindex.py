from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_report
from lookalike.progress import count


@click.command("reindex")
@options.remember_collection
@options.model_options()
@click.option("--allow-removals", is_flag=True, help="Switch even so, dropping pictures that cannot be read.")
@options.output_options
def command(as_json: bool, **arguments: Any) -> None:
    """Switch the collection to another model.

    Searches use the old vectors until the new ones are complete. Vectors that no item uses are dropped.
    """
    collection = options.open_collection()
    report = collection.reindex(**arguments)
    info = collection.info()
    summary = (
        f"{count(info.items, 'item')} with {info.model} at the speed {info.speed} "
        f"({count(report.embedded, 'picture')} embedded, {report.removed:,} removed)"
    )
    print_report(report, summary, as_json)
