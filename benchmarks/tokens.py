"""A million real vectors: SigLIP 2's patch tokens of a seeded sample of the pictures."""

import numpy as np

import lookalike
from lookalike.parallel import batched

SETS = ("cars", "fashion", "flickr", "grocery", "imagenet", "imagenet-val")
SIZE = 1_000_000
QUERY_PICTURES = 100
QUERIES = 1000


def sample_pictures(data):
    """Return the JPEG files of all sets."""
    paths = (path for name in SETS for path in (data / name).rglob("*"))
    return sorted(path for path in paths if path.suffix.lower() in (".jpg", ".jpeg"))


def patch_tokens(data, work):
    """Return the files of the vectors, and of queries from pictures that are not among them."""
    vectors_file = work / "tokens.npy"
    queries_file = work / "token-queries.npy"
    if queries_file.exists():
        return vectors_file, queries_file

    rng = np.random.default_rng(0)
    model = lookalike.load_model()
    pictures = list(rng.permutation(sample_pictures(data)))
    vectors = np.lib.format.open_memmap(vectors_file, "w+", np.float32, (SIZE, model.dimensions))
    filled = 0
    for batch in batched(pictures[QUERY_PICTURES:], 64):
        tokens = model.embed_patches(batch).reshape(-1, model.dimensions)[: SIZE - filled]
        vectors[filled : filled + len(tokens)] = tokens
        filled += len(tokens)
        if filled == SIZE:
            break
    vectors.flush()
    queries = model.embed_patches(pictures[:QUERY_PICTURES]).reshape(-1, model.dimensions)
    np.save(queries_file, rng.permutation(queries)[:QUERIES])
    return vectors_file, queries_file
