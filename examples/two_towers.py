"""ResNet-50 and a GRU over a catalogue's own words. Writes top-9 grids for text and picture queries.

python examples/two_towers.py fashion/products.csv out/
"""

import sys
from pathlib import Path

import lookalike

table = Path(sys.argv[1])
out = Path(sys.argv[2])
tuned = lookalike.tune(table, out / "model", depth="towers")
print(tuned)

with lookalike.Collection(out / "collection") as shop:
    shop.index(table, model=out / "model")
    unseen = {"split": "test"}
    items, _, _ = shop.sample(3, where=unseen)
    for number, item in enumerate(items):
        caption = item.captions[0]
        queries = {"text": caption, "picture": Path(item.path)}
        for kind, query in queries.items():
            results = shop.search(query, k=9, where=unseen)
            page = results.contact_sheet(f"By {kind}: {caption}")
            (out / f"{kind}-{number}.html").write_text(page, encoding="utf-8")
