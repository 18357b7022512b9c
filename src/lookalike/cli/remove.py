import click

from lookalike.cli import options
from lookalike.cli.output import print_json
from lookalike.progress import count


@click.command("remove")
@click.argument("ids", nargs=-1, metavar="[ID]...")
@options.remember_collection
@click.option("--source", metavar="NAME", help="Only from this source. With no ID, the whole source.")
@options.output_options
def command(ids: tuple[str, ...], source: str | None, as_json: bool) -> None:
    """Take items out of the collection. No file is touched.

    An ID is a product's id, a picture's path or a folder. What its source still lists comes back with the
    next `index`.
    """
    removed = options.open_collection().remove(*ids, source=source)
    if as_json:
        print_json({"removed": removed})
    else:
        click.echo(f"Removed {count(removed, 'item')}")
