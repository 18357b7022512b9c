"""The usual script: transformers in fp32, its own image processor, batches of 16. FOLDER OUT.npz"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

NAME = "google/siglip2-base-patch16-224"
paths = sorted(Path(sys.argv[1]).iterdir())
model = AutoModel.from_pretrained(NAME, local_files_only=True).eval()
processor = AutoImageProcessor.from_pretrained(NAME, local_files_only=True)
batches = []
with torch.inference_mode():
    for start in range(0, len(paths), 16):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
        batches.append(model.get_image_features(**processor(images, return_tensors="pt")).pooler_output)
vectors = torch.nn.functional.normalize(torch.cat(batches)).numpy()
np.savez(sys.argv[2], ids=list(map(str, paths)), vectors=vectors)
