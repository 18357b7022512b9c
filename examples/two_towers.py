"""ResNet-50 and a GRU over a catalogue's own words. Writes top-9 grids for text and picture queries.

python examples/two_towers.py fashion/products.csv out/
"""

import sys
from pathlib import Path

import lookalike

table, out = Path(sys.argv[1]), Path(sys.argv[2])
tuned = lookalike.tune(table, out / "model", depth="towers")
print(tuned)

with lookalike.Collection(out / "collection") as shop:
    shop.index(table, model=out / "model")
    unseen = {"split": "test"}
    for number, item in enumerate(shop.sample(3, where=unseen)[0]):
        for kind, query in (("text", item.captions[0]), ("picture", Path(item.path))):
            page = shop.search(query, k=9, where=unseen).contact_sheet(f"By {kind}: {item.captions[0]}")
            (out / f"{kind}-{number}.html").write_text(page, encoding="utf-8")
