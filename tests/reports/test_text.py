"""Users' text in a terminal and in a spreadsheet."""

import pytest

from lookalike.reports.csv_cells import escape_cell
from lookalike.reports.terminal import join_paragraphs, text_table
from lookalike.reports.text import format_bytes, printable


def test_control_characters_and_undecodable_bytes_are_spelt_out():
    assert printable("a\n\x1b[2J\u202e\udcff é\\猫") == "a\\n\\x1b[2J\\u202e\\udcff é\\猫"


def test_columns_line_up_under_wide_and_combining_letters():
    assert list(text_table([["猫猫", "1"], ["e\u0301", "2"]])) == ["猫猫  1", "e\u0301     2"]


def test_paragraphs_have_one_blank_line_between_them():
    assert join_paragraphs([["a", "b\nc"], [], ["d"]]) == "a\nb\\nc\n\nd"


@pytest.mark.parametrize(
    ("number", "text"), [(0, "0 bytes"), (34_000, "34 kB"), (1_200_000, "1.2 MB"), (10**15, "1000.0 TB")]
)
def test_sizes_are_in_decimal_units(number, text):
    assert format_bytes(number) == text


def test_a_cell_is_never_a_formula():
    assert [escape_cell(text) for text in (" =1+1", "@a", "a=b")] == ["' =1+1", "'@a", "a=b"]
