from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_json, print_skipped, print_table, tell
from lookalike.errors import UsageError
from lookalike.progress import count
from lookalike.reports.sheets import destination, size

if TYPE_CHECKING:
    from lookalike.duplicates.results import Moves


@click.command("duplicates")
@options.remember_collection
@click.option("--against", multiple=True, metavar="SOURCE", help="Check these pictures against the collection instead.")
@click.option("--similar", is_flag=True, help="Also other shots of the same scene, such as bursts.")
@click.option("--prefer", multiple=True, metavar="FOLDER", help="Keep the files in this folder. May repeat.")
@click.option("--csv", "table", metavar="FILE.csv", help="Write a row for each file.")
@click.option("--report", "page", metavar="FILE.html", help="Write a page with the groups side by side.")
@click.option("--not-duplicates", nargs=2, multiple=True, metavar="A B", help="Remember that these two are not.")
@click.option("--move-to", metavar="FOLDER", help="Move extra identical files there, with their sidecars.")
@click.option("--copies", is_flag=True, help="Move edited copies too.")
@click.option("--across-sources", is_flag=True, help="Move a file even if the one to keep is in another source.")
@click.option("--undo", is_flag=True, help="Put back all that was moved.")
@click.option("--dry-run", is_flag=True, help="Say what --move-to or --undo would do.")
@options.device_option
@options.table_options()
@options.output_options
def command(
    table: str | None,
    page: str | None,
    not_duplicates: list[tuple[str, str]],
    move_to: str | None,
    undo: bool,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find identical files, and edited copies of one photograph.

    No file is changed unless --move-to is given, and none is ever deleted.
    """
    moving = {name: arguments.pop(name) for name in ("copies", "across_sources", "dry_run")}
    if (moving["copies"] or moving["across_sources"] or (moving["dry_run"] and not undo)) and not move_to:
        raise UsageError("--copies, --across-sources and --dry-run go with --move-to")
    if sum(map(bool, (undo, move_to, arguments["against"]))) > 1:
        raise UsageError("give one of --against, --move-to and --undo")
    for path, extensions in ((table, [".csv"]), (page, [".html", ".htm"])):
        if path:
            destination(path, *extensions)
    collection = options.open_collection()
    if undo:
        return _print_moves(collection.undo_moves(dry_run=moving["dry_run"]), {}, moving["dry_run"], as_json)
    for pair in not_duplicates:
        collection.not_duplicates(*pair)
    found = collection.duplicates(**arguments)
    if table:
        found.save_csv(table)
    if page:
        found.save_html(page)
        tell(f"Report: {page}")
    if not as_json:
        print_skipped(found.skipped)
    if move_to:
        moves = collection.move_duplicates(found, move_to, **moving)
        _print_moves(moves, found.as_dict(), moving["dry_run"], as_json)
        return tell("`lookalike duplicates --undo` puts them back") if moves.moved and not moving["dry_run"] else None
    return print_json(found.as_dict()) if as_json else click.echo(found)


def _print_moves(moves: "Moves", found: dict[str, Any], dry_run: bool, as_json: bool) -> None:
    if as_json:
        return print_json(found | moves.as_dict() | {"dry_run": dry_run})
    if moves.moved:
        print_table([(origin, "->", target) for origin, target in moves.moved])
    examples = {left.reason: left.path for left in moves.left}
    for reason, number in Counter(left.reason for left in moves.left).most_common(20):
        tell(f"Left {count(number, 'file')}, such as {examples[reason]}: {reason}")
    return click.echo(f"{'Would move' if dry_run else 'Moved'} {count(len(moves.moved), 'file')} ({size(moves.bytes)})")
