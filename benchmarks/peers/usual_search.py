"""The usual script's other half: load the model and saved vectors, and rank them. VECTORS.npz TEXT"""

import sys

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

NAME = "google/siglip2-base-patch16-224"
saved = np.load(sys.argv[1])
model = AutoModel.from_pretrained(NAME, local_files_only=True).eval()
tokenizer = AutoTokenizer.from_pretrained(NAME, local_files_only=True)
tokens = tokenizer([sys.argv[2]], padding="max_length", max_length=64, return_tensors="pt")
with torch.inference_mode():
    query = model.get_text_features(input_ids=tokens.input_ids).pooler_output[0].numpy()
print(*saved["ids"][np.argsort(-(saved["vectors"] @ query))[:10]], sep="\n")
