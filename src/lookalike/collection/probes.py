"""Texts like those that users search by, to tune an index on."""

import json

import numpy as np

from lookalike.store.database import Database

SIZE = 180
_SUBJECTS = """dog, cat, bird, horse, child, woman, man, crowd, car, bicycle, train, boat, house, bridge, kitchen,
street, beach, mountain, forest, flower, tree, sunset, cake, apple, bottle, cup of coffee, shoes, dress, shirt,
handbag, watch, sofa, lamp, phone, laptop, guitar, ball, toy, book, painting, map, receipt, logo, tool, fish,
wedding, snow, vegetables"""
_FORMS = """{}, a photo of a {}, red {}, black {}, blue and white {}, old {}, close-up of a {}, {} at night,
{} on a white background, two {} outdoors, small {} on a table, someone standing next to a {}, striped {}"""


def probe_texts(db: Database) -> list[str]:
    """Half are the collection's own captions, if it has any. The rest are everyday queries."""
    rows = db.execute(
        "SELECT captions FROM items WHERE captions != '[]' ORDER BY substr(digest, -8) LIMIT ?", (SIZE // 2,)
    )
    own = list(dict.fromkeys(" ".join(json.loads(captions)[0].split()[:12])[:100] for (captions,) in rows))
    everyday = [form.strip().format(subject.strip()) for form in _FORMS.split(",") for subject in _SUBJECTS.split(",")]
    return own + [everyday[n] for n in np.random.default_rng(0).permutation(len(everyday))[: SIZE - len(own)]]
