"""`lookalike embed`."""

from typing import Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_report
from lookalike.progress import count


@click.command("embed")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option(
    "--out", required=True, metavar="FILE", help="An .npz or a .parquet file, for ids, paths, vectors and metadata."
)
@options.model_options()
@options.ray_option
@options.table_options()
@options.output_options
def command(sources: tuple[str, ...], out: str, as_json: bool, **arguments: Any) -> None:
    """Write pictures' bare vectors to a file, with no collection."""
    from lookalike.export.embed import embed

    report = embed(*sources, out=out, **arguments)
    print_report(report, f"Wrote {count(report.added, 'vector')} to {out}", as_json)
