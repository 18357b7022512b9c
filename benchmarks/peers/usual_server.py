"""A plain server: FastAPI, transformers and a flat FAISS index."""

import sys

import faiss
import numpy as np
import torch
import uvicorn
from fastapi import FastAPI, UploadFile
from PIL import Image
from transformers import AutoModel, AutoProcessor

NAME = "google/siglip2-base-patch16-224"
model, processor, app = AutoModel.from_pretrained(NAME).eval(), AutoProcessor.from_pretrained(NAME), FastAPI()
index = faiss.IndexFlatIP(768)
index.add(np.load(sys.argv[1]))


def results(features):
    scores, rows = index.search(torch.nn.functional.normalize(features.pooler_output).numpy(), 10)
    return {"results": [{"id": int(row), "score": float(score)} for row, score in zip(rows[0], scores[0], strict=True)]}


@app.get("/api/search")
def by_text(text: str):
    with torch.inference_mode():
        inputs = processor(
            text=[text.lower()], padding="max_length", max_length=64, truncation=True, return_tensors="pt"
        )
        return results(model.get_text_features(**inputs))


@app.post("/api/search")
def by_picture(image: UploadFile):
    with torch.inference_mode():
        return results(
            model.get_image_features(**processor(images=Image.open(image.file).convert("RGB"), return_tensors="pt"))
        )


uvicorn.run(app, port=int(sys.argv[2]), log_level="error")
