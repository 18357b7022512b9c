"""Scores and ranks."""

from lookalike.evaluation.ranking import rank_matches as score  # noqa: F401  # MOVED
from lookalike.evaluation.similarity import Similarity as Geometry  # noqa: F401  # MOVED
from lookalike.evaluation.similarity import check_vectors as check_vectors  # MOVED
