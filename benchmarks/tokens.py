"""A million real vectors: SigLIP 2's patch tokens of a seeded sample of the pictures."""

import numpy as np

import lookalike

SETS = ("cars", "fashion", "flickr", "grocery", "imagenet", "imagenet-val")
SIZE, QUERY_PICTURES, QUERIES = 1_000_000, 100, 1000


def sample_pictures(data):
    return sorted(path for name in SETS for path in (data / name).rglob("*") if path.suffix.lower()[:3] == ".jp")


def patch_tokens(data, work):
    """The files of the vectors, and of queries from pictures that are not among them."""
    vectors, queries = work / "tokens.npy", work / "token-queries.npy"
    if not queries.exists():
        rng, model = np.random.default_rng(0), lookalike.load_model()
        pictures = list(rng.permutation(sample_pictures(data)))
        asked = model.embed_patches(pictures[:QUERY_PICTURES]).reshape(-1, model.dimensions)
        table = np.lib.format.open_memmap(vectors, "w+", np.float32, (SIZE, model.dimensions))
        filled, rest = 0, pictures[QUERY_PICTURES:]
        while filled < SIZE:
            tokens = model.embed_patches(rest[:64]).reshape(-1, model.dimensions)[: SIZE - filled]
            table[filled : filled + len(tokens)] = tokens
            filled, rest = filled + len(tokens), rest[64:]
        table.flush()
        np.save(queries, rng.permutation(asked)[:QUERIES])
    return vectors, queries
