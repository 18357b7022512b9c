"""A plain pytorch-metric-learning loop that fine-tunes all of DINOv2-S. Saves the model after each quarter."""

import csv
import itertools
import json
import sys
import time
from pathlib import Path

import torch
from PIL import Image
from pytorch_metric_learning import losses, miners, samplers
from torchvision import transforms
from transformers import AutoModel

table, out, seconds = Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3])
torch.manual_seed(0)
rows = [row for row in csv.DictReader(table.open()) if row["split"] == "train"]
names = sorted({row["label"] for row in rows})
labels = [names.index(row["label"]) for row in rows]
augment = transforms.Compose(
    [
        transforms.RandomResizedCrop(224, scale=(0.5, 1)),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)
model = AutoModel.from_pretrained("facebook/dinov2-small").train()
optimiser = torch.optim.AdamW(model.parameters(), lr=1e-5)
loss, miner = losses.MultiSimilarityLoss(), miners.MultiSimilarityMiner()
order = iter(samplers.MPerClassSampler(labels, 4, batch_size=32, length_before_new_iter=100_000))

started, saved, seen = time.perf_counter(), [], 0
while len(saved) < 4:
    batch = list(itertools.islice(order, 32))
    pixels = torch.stack([augment(Image.open(table.parent / rows[n]["path"]).convert("RGB")) for n in batch])
    vectors, classes = model(pixels).pooler_output, torch.tensor([labels[n] for n in batch])
    optimiser.zero_grad()
    loss(vectors, classes, miner(vectors, classes)).backward()
    optimiser.step()
    seen += len(batch)
    if (elapsed := time.perf_counter() - started) > seconds * (len(saved) + 1) / 4:
        model.save_pretrained(out / str(len(saved)))
        saved.append({"folder": str(out / str(len(saved))), "seconds": elapsed, "pictures": seen})
print(json.dumps(saved))
