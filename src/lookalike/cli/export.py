import click

from lookalike.cli import options
from lookalike.cli.output import print_json
from lookalike.files import save_csv
from lookalike.images.formats import extension
from lookalike.progress import count
from lookalike.reports.sheets import printable


@click.command("export")
@options.remember_collection
@click.option("--out", required=True, metavar="FILE", help="An .npz or a .parquet file; or a .csv file, for the marks.")
@options.output_options
def command(out: str, as_json: bool) -> None:
    """Write the vectors and metadata, or the marks, to a file.

    `index` reads the vectors back, and `evaluate` and `tune` read the marks.
    """
    if extension(out) == ".csv":
        save_csv(out, options.open_collection().marks_table(), may_replace=False)
        return print_json({"out": out}) if as_json else click.echo(printable(f"Wrote the marks to {out}"))
    written = options.open_collection().export(out)
    if as_json:
        return print_json({"out": out, "items": written})
    return click.echo(printable(f"Wrote {count(written, 'vector')} to {out}"))
