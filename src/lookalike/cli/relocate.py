"""`lookalike relocate`."""

import click

from lookalike.cli import options
from lookalike.cli.output import print_result
from lookalike.progress import count


@click.command("relocate")
@click.argument("old")
@click.argument("new")
@options.collection_option
@options.output_options
def command(old: str, new: str, as_json: bool) -> None:
    """Say where a source has moved to. Nothing is embedded again.

    OLD is a source's name, or the former path of a folder or table.
    """
    moved = options.open_collection().relocate(old, new)
    print_result({"moved": moved}, f"Moved {count(moved, 'item')}", as_json)
