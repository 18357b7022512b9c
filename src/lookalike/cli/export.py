import click

from lookalike.cli import options
from lookalike.cli.output import print_json
from lookalike.progress import count
from lookalike.sheets import printable


@click.command("export")
@options.remember_collection
@click.option("--out", required=True, metavar="FILE", help="An .npz or a .parquet file.")
@options.output_options
def command(out: str, as_json: bool) -> None:
    """Write the collection's vectors and metadata to a file that `index` reads."""
    written = options.open_collection().export(out)
    if as_json:
        print_json({"out": out, "items": written})
    else:
        click.echo(printable(f"Wrote {count(written, 'vector')} to {out}"))
