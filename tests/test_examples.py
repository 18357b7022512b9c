import re
import subprocess
import sys
from pathlib import Path

from samples import draw, draw_classes

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], stdout=subprocess.PIPE, text=True, check=True, **options
    ).stdout


def test_dinov2_with_faiss(tmp_path):
    for number in range(8):
        draw(tmp_path / "pictures" / f"{number}.png", number)
    labelled = draw_classes(tmp_path / "labelled", noise=0.5)
    printed = python(ROOT / "examples" / "imagenet_faiss.py", tmp_path / "pictures", labelled)
    assert "find themselves: 1.000" in printed
    figures = re.findall(r"FAISS ([\d.]+), evaluate ([\d.]+)", printed)
    assert [theirs == ours for theirs, ours in figures] == [True] * 3
