from lookalike.training.hyperparameters import AUGMENTATIONS, DEPTHS, MINERS, SUPERVISIONS  # noqa: F401  # MOVED
from lookalike.training.losses import LOSSES  # noqa: F401  # MOVED
