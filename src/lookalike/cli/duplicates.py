"""`lookalike duplicates`."""

from collections import Counter
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import click

from lookalike.cli import options
from lookalike.cli.output import print_json, print_notice, print_skipped, print_table
from lookalike.duplicates.groups import IN_AN_ALBUM
from lookalike.errors import LookalikeError, UsageError
from lookalike.progress import count
from lookalike.reports.output_paths import HTML_EXTENSIONS, check_output_path
from lookalike.reports.text import format_bytes

if TYPE_CHECKING:
    from lookalike.collection import Collection
    from lookalike.duplicates.results import Moves

_MAX_NOTICES = 20


@click.command("duplicates")
@options.collection_option
@click.option("--against", multiple=True, metavar="SOURCE", help="Check these pictures against the collection instead.")
@click.option("--similar", is_flag=True, help="Also other shots of the same scene, such as bursts.")
@click.option("--prefer", multiple=True, metavar="FOLDER", help="Keep the files in this folder. May repeat.")
@click.option("--csv", "table", metavar="FILE.csv", help="Write a row for each file.")
@click.option("--report", "page", metavar="FILE.html", help="Write a page with the groups side by side.")
@click.option("--not-duplicates", nargs=2, multiple=True, metavar="A B", help="Remember that these two are not.")
@click.option("--move-to", metavar="FOLDER", help="Move extra identical files there, with their sidecars.")
@click.option("--copies", is_flag=True, help="Also move resized, recompressed and converted copies.")
@click.option("--from-csv", metavar="FILE.csv", help="Move only the groups that were accepted in this table.")
@click.option("--move-folder", multiple=True, metavar="FOLDER", help="Let it lose most of its pictures. May repeat.")
@click.option("--across-sources", is_flag=True, help="Move a file even if the one to keep is in another source.")
@click.option(
    "--undo", is_flag=False, flag_value="", metavar="[FOLDER]", help="Put back all that was moved, or moved there."
)
@click.option("--dry-run", is_flag=True, help="Say what --move-to or --undo would do.")
@options.device_option
@options.table_options()
@options.output_options
def command(
    table: str | None,
    page: str | None,
    not_duplicates: list[tuple[str, str]],
    move_to: str | None,
    copies: bool,
    from_csv: str | None,
    move_folder: tuple[str, ...],
    across_sources: bool,
    undo: str | None,
    dry_run: bool,
    device: str | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Find identical files, copies, and edits of one photograph.

    No file is changed unless --move-to is given, and none is ever deleted.
    """
    if not move_to and (copies or from_csv or move_folder or across_sources or (dry_run and undo is None)):
        raise UsageError("--copies, --from-csv, --move-folder, --across-sources and --dry-run go with --move-to")
    if sum(map(bool, (undo is not None, move_to, arguments["against"]))) > 1:
        raise UsageError("give one of --against, --move-to and --undo")
    if table:
        check_output_path(table, ".csv")
    if page:
        check_output_path(page, *HTML_EXTENSIONS)

    collection = options.open_collection(device)
    if undo is not None:
        _undo(collection, undo or None, dry_run, as_json)
        return
    for pair in not_duplicates:
        collection.not_duplicates(*pair)
    found = collection.duplicates(**arguments)
    if table:
        found.save_csv(table)
    if page:
        found.save_html(page)
        print_notice(f"Report: {page}")
    if from_csv:
        found = found.accept_csv(from_csv)
    if not as_json:
        print_skipped(found.skipped)

    if move_to:
        moves = collection.move_duplicates(
            found, move_to, copies=copies, across_sources=across_sources, folders=move_folder, dry_run=dry_run
        )
        _print_moves(moves, found.as_dict(), dry_run, as_json)
        if not as_json:
            in_albums = (left.path for left in moves.left if left.reason.startswith(IN_AN_ALBUM))
            left_in = {str(folder) for path in in_albums for folder in PurePath(path).parents}
            for folder in [folder for folder in found.folders if folder.path in left_in][:_MAX_NOTICES]:
                print_notice(str(folder))
        if moves.moved and not dry_run:
            print_notice("`lookalike duplicates --undo` puts them back")
    elif as_json:
        print_json(found.as_dict())
    else:
        click.echo(found)


def _undo(collection: "Collection", folder: str | None, dry_run: bool, as_json: bool) -> None:
    moves = collection.undo_moves(dry_run, folder=folder)
    if (folder or moves.moved) and not (moves.bytes or moves.left):  # those that are listed were only indexed again
        raise LookalikeError("nothing to undo: all that was moved is back already")
    if not (moves.moved or moves.left):
        raise LookalikeError(
            "nothing to undo: this collection has no record of files that are aside. "
            "If it was rebuilt since the move, name the folder that they went to: --undo FOLDER"
        )
    _print_moves(moves, {}, dry_run, as_json)
    if moves.left:
        raise click.exceptions.Exit(1)


def _print_moves(moves: "Moves", found: dict[str, Any], dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(found | moves.as_dict() | {"dry_run": dry_run})
        return
    if moves.moved:
        print_table([(origin, "->", target) for origin, target in moves.moved])
    examples = {left.reason: left.path for left in moves.left}
    for reason, number in Counter(left.reason for left in moves.left).most_common(_MAX_NOTICES):
        print_notice(f"Left {count(number, 'file')}, such as {examples[reason]}: {reason}")
    verb = "Would move" if dry_run else "Moved"
    click.echo(f"{verb} {count(len(moves.moved), 'file')} ({format_bytes(moves.bytes)})")
