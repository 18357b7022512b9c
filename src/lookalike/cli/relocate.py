import click

from lookalike.cli import options
from lookalike.cli.output import print_json
from lookalike.progress import count


@click.command("relocate")
@click.argument("old")
@click.argument("new")
@options.remember_collection
@options.output_options
def command(old: str, new: str, as_json: bool) -> None:
    """Say where a source has moved to. Nothing is embedded again.

    OLD is a source's name, or the former path of a folder or table.
    """
    moved = options.open_collection().relocate(old, new)
    if as_json:
        print_json({"moved": moved})
    else:
        click.echo(f"Moved {count(moved, 'item')}")
