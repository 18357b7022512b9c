"""`lookalike export`."""

import click

from lookalike.cli import options
from lookalike.cli.output import print_result
from lookalike.files import save_csv
from lookalike.images.formats import extension
from lookalike.progress import count


@click.command("export")
@options.collection_option
@click.option("--out", required=True, metavar="FILE", help="An .npz or a .parquet file; or a .csv file, for the marks.")
@options.output_options
def command(out: str, as_json: bool) -> None:
    """Write the vectors and metadata, or the marks, to a file.

    `index` reads the vectors back, and `evaluate` and `tune` read the marks.
    """
    collection = options.open_collection()
    if extension(out) == ".csv":
        save_csv(out, collection.marks_table(), may_replace=False)
        print_result({"out": out}, f"Wrote the marks to {out}", as_json)
    else:
        written = collection.export(out)
        print_result({"out": out, "items": written}, f"Wrote {count(written, 'vector')} to {out}", as_json)
