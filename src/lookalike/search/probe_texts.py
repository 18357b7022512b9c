"""Embed texts like those that users search by, to calibrate an index on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lookalike.errors import ModelError
from lookalike.models.arrays import Vectors
from lookalike.models.cache import cached_folder, digest
from lookalike.models.onnx.runtime import GRAPH_VERSION
from lookalike.store.database import Database
from lookalike.store.indexes import sample_captions

if TYPE_CHECKING:
    from lookalike.models.backbone import Backbone
    from lookalike.models.model import Model

_HALF = 90  # of the texts
_MAX_CAPTION_WORDS = 12
_MAX_CAPTION_CHARACTERS = 100
_SUBJECTS = """dog, cat, bird, horse, child, woman, man, crowd, car, bicycle, train, boat, house, bridge, kitchen,
street, beach, mountain, forest, flower, tree, sunset, cake, apple, bottle, cup of coffee, shoes, dress, shirt,
handbag, watch, sofa, lamp, phone, laptop, guitar, ball, toy, book, painting, map, receipt, logo, tool, fish,
wedding, snow, vegetables"""
_TEMPLATES = """{}, a photo of a {}, red {}, black {}, blue and white {}, old {}, close-up of a {}, {} at night,
{} on a white background, two {} outdoors, small {} on a table, someone standing next to a {}, striped {}"""


def embed_probe_texts(db: Database, model: "Model") -> Vectors:
    """Return the vectors of sample texts: up to half are the collection's captions, the rest everyday queries."""
    captions = list(dict.fromkeys(map(_shorten, sample_captions(db, _HALF))))
    everyday = _everyday_queries()
    embed_everyday = partial(_embed_cached, model.backbone)
    parts = []
    if captions:
        parts.append(model.text_vectors(captions, model.backbone.embed_texts))
    parts.append(model.text_vectors(everyday[:_HALF], embed_everyday))
    if len(captions) < _HALF:
        parts.append(model.text_vectors(everyday[_HALF : 2 * _HALF], embed_everyday))
    return np.concatenate(parts)[: 2 * _HALF]


def _shorten(caption: str) -> str:
    """Cut a caption to the length of a query."""
    words = caption.split()[:_MAX_CAPTION_WORDS]
    return " ".join(words)[:_MAX_CAPTION_CHARACTERS]


def _everyday_queries() -> list[str]:
    """Return every subject in every template, always shuffled alike."""
    subjects = [subject.strip() for subject in _SUBJECTS.split(",")]
    templates = [template.strip() for template in _TEMPLATES.split(",")]
    queries = [template.format(subject) for template in templates for subject in subjects]
    return [queries[number] for number in np.random.default_rng(0).permutation(len(queries))]


def _embed_cached(backbone: "Backbone", texts: Sequence[str]) -> Vectors:
    """Embed texts through the model cache. They serve every collection, and take longer than a small index's build."""
    name = f"probes/{backbone.fingerprint}-{digest(texts, backbone.precision, GRAPH_VERSION)}"
    with suppress(ModelError):  # the cache may be read-only
        folder = cached_folder(name, lambda new: np.save(new / "vectors.npy", backbone.embed_texts(texts)))
        return np.asarray(np.load(folder / "vectors.npy"))
    return backbone.embed_texts(texts)
