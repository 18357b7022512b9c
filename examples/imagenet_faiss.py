"""DINOv2 and a flat FAISS index, then recall on pictures that the index has not seen.

    pip install faiss-cpu
    python examples/imagenet_faiss.py PICTURES LABELLED

PICTURES is any folder of pictures, such as one for each ImageNet class. LABELLED has a subfolder a class.
"""

import sys
from pathlib import Path

import faiss
import numpy as np

import lookalike

pictures, labelled = map(Path, sys.argv[1:])
model = lookalike.load_model("dinov2")

# A check of the plumbing: a picture that is in the index must find itself. Vectors have unit length, so
# the inner product is the cosine.
vectors = model.embed_images(sorted(pictures.iterdir()))
index = faiss.IndexFlatIP(model.dimensions)
index.add(vectors)
_, found = index.search(vectors, 1)
print(f"Indexed pictures that find themselves: {np.mean(found[:, 0] == np.arange(len(vectors))):.3f}")

# That says nothing of quality. For quality, hold every fifth picture out and ask for its class.
paths = sorted(labelled.glob("*/*"))
labels = np.array([path.parent.name for path in paths])
held_out = np.arange(len(paths)) % 5 == 0
vectors = model.embed_images(paths)
index.reset()
index.add(vectors[~held_out])
_, found = index.search(vectors[held_out], min(10, index.ntotal))
correct = labels[~held_out][found] == labels[held_out, None]

# `evaluate` gives the same figures, with intervals.
roles = np.where(held_out, "query", "gallery")
(run,) = lookalike.evaluate({"vectors": vectors, "labels": labels, "role": roles}).runs
for k in (1, 5, 10):
    by_faiss = correct[:, :k].any(axis=1).mean()
    by_evaluate = run.metrics[f"recall@{k}"]
    low, high = run.intervals[f"recall@{k}"]
    print(f"recall@{k}: FAISS {by_faiss:.3f}, evaluate {by_evaluate:.3f} ({low:.3f} to {high:.3f})")
