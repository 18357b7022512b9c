"""`lookalike remove`."""

import click

from lookalike.cli import options
from lookalike.cli.output import print_result
from lookalike.progress import count


@click.command("remove")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.collection_option
@click.option("--source", metavar="NAME", help="Only from this source. With no ID, the whole source.")
@options.output_options
def command(ids: tuple[str, ...], source: str | None, as_json: bool) -> None:
    """Take items out of the collection. No file is touched.

    An ID is a product's id, a picture's path or a folder. A folder's picture stays out until `index` is given it
    again. What a table still lists comes back with the next `index`.
    """
    removed = options.open_collection().remove(*ids, source=source)
    print_result({"removed": removed}, f"Removed {count(removed, 'item')}", as_json)
