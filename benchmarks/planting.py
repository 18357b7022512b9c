"""Edited copies, planted among real pictures."""

import numpy as np
from PIL import Image

from benchmarks.edits import EDITS

FOLDERS = {"imagenet": "imagenet", "fashion": "fashion/images", "grocery": "grocery/photos"}
EACH = 15  # copies for each edit and set


def originals(data, name):
    return sorted(path for path in (data / FOLDERS[name]).rglob("*") if path.is_file())


def plant(data, name, folder, seed):
    """For each copy's path, its original's. The edit is the start of the copy's name."""
    rng, planted = np.random.default_rng([seed, len(name)]), {}
    folder.mkdir(exist_ok=True, parents=True)
    for number, path in enumerate(rng.permutation(originals(data, name))[: EACH * len(EDITS)]):
        edit = EDITS[number % len(EDITS)]
        copy = folder / f"{edit.__name__}-{number}.jpg"
        edited = edit(Image.open(path).convert("RGB"), rng).convert("RGB")
        if not copy.exists():
            edited.save(copy, quality=88)
        planted[str(copy)] = str(path)
    return planted
