import re
import subprocess
import sys
from pathlib import Path

from samples import colour_rows, draw, draw_classes

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def test_dinov2_with_faiss(tmp_path):
    for number in range(8):
        draw(tmp_path / "pictures" / f"{number}.png", number)
    labelled = draw_classes(tmp_path / "labelled", noise=0.5)
    printed = python(ROOT / "examples" / "imagenet_faiss.py", tmp_path / "pictures", labelled)
    assert "find themselves: 1.000" in printed
    figures = re.findall(r"FAISS ([\d.]+), evaluate ([\d.]+)", printed)
    assert [theirs == ours for theirs, ours in figures] == [True] * 3


def test_six_classes(tmp_path):
    before, after = map(
        float, re.findall(r"\d\.\d+", python(ROOT / "examples" / "synthetic_triplets.py", tmp_path / "a.html"))
    )
    assert before < 0.5 < 0.9 < after
    printed = python(ROOT / "examples" / "proxies_against_triplets.py", tmp_path / "b.html")
    assert len(re.findall(r"passes 0.9 at step \d+", printed)) == 2


def test_two_towers(tmp_path):
    rows = [",".join(map(str, row.values())) for row in colour_rows(tmp_path, 60)]
    (tmp_path / "t.csv").write_text("\n".join(["path,text,split", *rows]))
    assert "Kept a GRU" in python(ROOT / "examples" / "two_towers.py", tmp_path / "t.csv", tmp_path / "out")
    assert [page.read_text().count("<figure") for page in (tmp_path / "out").glob("*.html")] == [9] * 6
