from lookalike.models.arrays import Pixels as Pixels  # MOVED
from lookalike.models.arrays import Vectors as Vectors  # MOVED
from lookalike.models.preprocessing import Preprocessing as Preprocessor  # noqa: F401  # MOVED
