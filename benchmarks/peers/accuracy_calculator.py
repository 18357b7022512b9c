"""pytorch-metric-learning at its quickest: FAISS, and only as many neighbours as the largest class. V.npz"""

import json
import sys
import time

import numpy as np
import torch
from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

saved = dict(np.load(sys.argv[1]))
started = time.perf_counter()
calculator = AccuracyCalculator(
    ("precision_at_1", "mean_average_precision_at_r"), k="max_bin_count", device=torch.device("cpu")
)
figures = calculator.get_accuracy(saved["vectors"], saved["labels"])
print(json.dumps([time.perf_counter() - started, figures["precision_at_1"], figures["mean_average_precision_at_r"]]))
