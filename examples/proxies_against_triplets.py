"""How soon ProxyNCA and the triplet loss converge on the same six classes.

python examples/proxies_against_triplets.py curves.html
"""

import sys
from pathlib import Path

from synthetic_triplets import train

from lookalike.reports.charts import charts_page, line_chart

curves = {}
for loss in ("proxynca", "triplet"):
    tuned = train(loss, classes_per_batch=6, pictures_per_class=8)
    points = tuned.trials[-1].curve.points
    curves[loss] = [(point.step, point.map_at_r) for point in points]
    first_step = next((point.step for point in points if point.map_at_r > 0.9), None)
    print(f"{loss}: MAP@R passes 0.9 at step {first_step}, and ends at {points[-1].map_at_r:.3f}")

chart = line_chart("MAP@R on validation", "step", curves)
Path(sys.argv[1]).write_text(charts_page("ProxyNCA against triplets", [chart]), encoding="utf-8")
