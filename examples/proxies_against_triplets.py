"""How soon ProxyNCA and the triplet loss converge on the same six classes.

python examples/proxies_against_triplets.py curves.html
"""

import sys
from pathlib import Path

from synthetic_triplets import train

from lookalike.evaluation.charts import lines
from lookalike.reports.sheets import document

curves = {}
for loss in ("proxynca", "triplet"):
    points = train(loss, classes_per_batch=6, pictures_per_class=8).trials[-1].curve.points
    curves[loss] = [(step, map_at_r) for step, _, map_at_r in points]
    first = next((step for step, map_at_r in curves[loss] if map_at_r > 0.9), None)
    print(f"{loss}: MAP@R passes 0.9 at step {first}, and ends at {curves[loss][-1][1]:.3f}")
page = document(
    "ProxyNCA against triplets", lines("MAP@R on validation", "step", curves), "figure { max-width: 640px }"
)
Path(sys.argv[1]).write_text(page, encoding="utf-8")
