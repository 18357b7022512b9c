import csv
import os

import pytest
from samples import draw

from lookalike.sources.entries import ListingReport
from lookalike.sources.tables.entries import list_table
from lookalike.sources.tables.options import TableOptions


@pytest.fixture
def export(tmp_path):
    """Writes a table, from its text or its rows, beside the pictures a.png to h.png."""
    for seed, letter in enumerate("abcdefgh"):
        draw(tmp_path / "shop" / f"{letter}.png", seed)

    def write(content, name="export.csv"):
        path = tmp_path / "shop" / name
        with path.open("w", newline="", encoding="utf-8") as file:
            if isinstance(content, str):
                file.write("\n".join(line.strip(" ") for line in content.strip().split("\n")) + "\n")
            else:
                csv.writer(file).writerows(content)
        return path

    return write


@pytest.fixture
def read():
    """Lists a table, and returns its entries, with the bare names of their pictures, and its report."""

    def read_table(table, history=None, is_dataset=False, **options):
        report = ListingReport()
        table = str(table) if isinstance(table, os.PathLike) else table
        entries = list_table(
            table, TableOptions(**options), report, save_picture=None, history=history, is_dataset=is_dataset
        )
        return [entry._replace(location=os.path.basename(entry.location)) for entry in entries], report

    return read_table
