"""Texts like those that users search by, to tune an index on."""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import ModelError
from lookalike.models.cache import cached
from lookalike.models.encoder import Vectors
from lookalike.models.onnx.runtime import GRAPH_VERSION
from lookalike.store.database import Database

if TYPE_CHECKING:
    from lookalike.models.backbone import Backbone
    from lookalike.models.model import Model

_HALF = 90
_SUBJECTS = """dog, cat, bird, horse, child, woman, man, crowd, car, bicycle, train, boat, house, bridge, kitchen,
street, beach, mountain, forest, flower, tree, sunset, cake, apple, bottle, cup of coffee, shoes, dress, shirt,
handbag, watch, sofa, lamp, phone, laptop, guitar, ball, toy, book, painting, map, receipt, logo, tool, fish,
wedding, snow, vegetables"""
_FORMS = """{}, a photo of a {}, red {}, black {}, blue and white {}, old {}, close-up of a {}, {} at night,
{} on a white background, two {} outdoors, small {} on a table, someone standing next to a {}, striped {}"""


def probe_vectors(db: Database, model: "Model") -> Vectors:
    """Half are the collection's own captions, if it has any. The rest are everyday queries."""
    rows = db.execute("SELECT captions FROM items WHERE captions != '[]' ORDER BY substr(digest, -8) LIMIT ?", (_HALF,))
    own = list(dict.fromkeys(" ".join(json.loads(captions)[0].split()[:12])[:100] for (captions,) in rows))
    every = [form.strip().format(subject.strip()) for form in _FORMS.split(",") for subject in _SUBJECTS.split(",")]
    everyday = [every[n] for n in np.random.default_rng(0).permutation(len(every))]
    halves = [everyday[:_HALF], everyday[_HALF : 2 * _HALF]][: 1 + (len(own) < _HALF)]
    parts = [model.text_vectors(own, model.backbone.embed_texts)] if own else []
    parts += [model.text_vectors(half, partial(_remembered, model.backbone)) for half in halves]
    return np.concatenate(parts)[: 2 * _HALF]


def _remembered(backbone: "Backbone", texts: Sequence[str]) -> Vectors:
    """They are the same for every collection, and take longer to embed than a small index takes to build."""
    from lookalike.models.backbone import digest

    name = f"probes/{backbone.fingerprint}-{digest(texts, backbone.precision, GRAPH_VERSION)}"
    with suppress(ModelError):  # the cache may be read-only
        folder = cached(name, lambda new: np.save(new / "vectors.npy", backbone.embed_texts(texts)))
        return np.asarray(np.load(folder / "vectors.npy"))
    return backbone.embed_texts(texts)
