"""A collection from before the keyword index gains one."""

import os
from pathlib import Path

import pytest

import lookalike


@pytest.mark.parametrize("is_writable", [True, False])
def test_format_2_is_searched_by_its_words(unpack, monkeypatch, is_writable):
    root = unpack(Path(__file__).parent / "format-2.zip")
    [file] = root.glob("**/collection.sqlite")
    if not is_writable:
        monkeypatch.setattr(os, "access", lambda *_: False)  # permissions would not hold for root
    with lookalike.Collection(file.parent) as collection:
        [best] = collection.search("007", 1)
    assert (best.id, best.relevant) == ("007", True)
