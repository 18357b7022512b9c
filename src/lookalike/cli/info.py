"""`lookalike info`."""

import click

from lookalike.cli import options
from lookalike.cli.output import describe_index, print_json, print_table
from lookalike.models.choices import ModelChoice
from lookalike.progress import count
from lookalike.reports.text import format_bytes


@click.command("info")
@options.collection_option
@options.output_options
def command(as_json: bool) -> None:
    """Show the collection's model, index, sources and columns."""
    info = options.open_collection().info()
    if as_json:
        print_json(info.as_dict())
        return
    model = ModelChoice(info.model, info.speed, info.input_size, info.resize)
    items = f"{info.items:,}"
    if info.ids != info.items:
        items += f" of {count(info.ids, 'product')}"
    rows = [
        ("Collection", f"{info.folder} ({format_bytes(info.bytes)})"),
        ("Items", items),
        ("Model", f"{model} ({info.dimensions} dimensions)"),
        ("Index", describe_index(info.index)),
    ]
    if info.regions:
        rows.append(("Regions", "pictures also match by their parts"))
    if info.unfinished_reindex:
        rows.append(("Unfinished", f"reindex --model {info.unfinished_reindex}"))
    for source in info.sources:
        place = f" at {source.location}" if source.location not in (None, source.name) else ""
        rows.append(("Source", f"{source.name} ({source.kind}{place}, {count(source.items, 'item')})"))
    rows += [("Column", f"{name} ({kind})") for name, kind in info.columns.items()]
    print_table(rows)
