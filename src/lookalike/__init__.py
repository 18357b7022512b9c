"""Given this picture or these words, rank my catalogue."""

import importlib
from typing import TYPE_CHECKING, Any

from lookalike.errors import LookalikeError

if TYPE_CHECKING:
    from lookalike.collection.catalogue import Collection
    from lookalike.collection.duplicates.reports import Duplicates
    from lookalike.collection.embedding import embed
    from lookalike.collection.queries import Item, Query
    from lookalike.encoders.model import Model, load_model
    from lookalike.evaluation.judging import evaluate
    from lookalike.evaluation.maps import draw_map
    from lookalike.evaluation.reports import Report
    from lookalike.results import IndexReport, Info, Match, Results
    from lookalike.training.outcomes import Tuned
    from lookalike.training.tuning import tune

__all__ = [
    "Collection",
    "Duplicates",
    "IndexReport",
    "Info",
    "Item",
    "LookalikeError",
    "Match",
    "Model",
    "Query",
    "Report",
    "Results",
    "Tuned",
    "draw_map",
    "embed",
    "evaluate",
    "load_model",
    "tune",
]

# Each name loads its module on first use, so that `import lookalike` costs nothing.
_MODULES = {
    "Collection": "collection.catalogue",
    "Duplicates": "collection.duplicates.reports",
    "embed": "collection.embedding",
    "evaluate": "evaluation.judging",
    "draw_map": "evaluation.maps",
    "Report": "evaluation.reports",
    "tune": "training.tuning",
    "Tuned": "training.outcomes",
    **dict.fromkeys(["Item", "Query"], "collection.queries"),
    **dict.fromkeys(["Model", "load_model"], "encoders.model"),
    **dict.fromkeys(["IndexReport", "Info", "Match", "Results"], "results"),
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'lookalike' has no attribute {name!r}")
    return getattr(importlib.import_module(f"lookalike.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
