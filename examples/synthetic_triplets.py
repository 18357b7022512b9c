"""Six synthetic classes, a 128 → 64 MLP and 200 steps of semi-hard triplets. Writes PCA before and after.

python examples/synthetic_triplets.py report.html
"""

import sys

import numpy as np
import torch
from torch import nn

import lookalike


def six_classes(each=120, seed=0):
    """Return vectors and labels of classes that lie apart, though noise along a few directions hides that."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(6), each)
    low_rank_noise = rng.standard_normal((len(labels), 8)) @ rng.standard_normal((8, 128))
    centres = 0.7 * rng.standard_normal((6, 128))
    vectors = centres[labels] + low_rank_noise + rng.standard_normal((len(labels), 128))
    return vectors, labels


def train(loss, **hyperparameters):
    """Train the MLP on the six classes, and return the result of `tune`."""
    torch.manual_seed(0)
    head = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 64))
    vectors, labels = six_classes()
    return lookalike.tune(
        vectors,
        labels=labels,
        head=head,
        loss=loss,
        steps=200,
        learning_rate=3e-3,
        keep_trained=True,
        **hyperparameters,
    )


if __name__ == "__main__":
    tuned = train("triplet", miner="semihard", margin=0.2, classes_per_batch=6, pictures_per_class=8)
    print(f"MAP@R {tuned.before['map@r']:.3f} before, {tuned.after['map@r']:.3f} after")
    tuned.save_html(sys.argv[1])
