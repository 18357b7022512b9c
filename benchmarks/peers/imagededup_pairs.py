"""imagededup's pairs with their scores, by perceptual hash or by its CNN method, down to a loose threshold."""

import json
import sys

import timm
import torch
from imagededup.methods import CNN, PHash
from imagededup.utils import CustomModel
from imagededup.utils.models import MobilenetV3

method, folder = sys.argv[1:]
if method == "hash":
    found = PHash(verbose=False).find_duplicates(image_dir=folder, max_distance_threshold=16, scores=True)
else:
    # Its own architecture and pooling, with timm's weights: torchvision's are not on Hugging Face.
    network = timm.create_model("mobilenetv3_small_100.lamb_in1k", pretrained=True).eval()
    layers = torch.nn.Sequential(
        network.conv_stem, network.bn1, network.blocks, network.global_pool, torch.nn.Flatten()
    )
    finder = CNN(verbose=False, model_config=CustomModel("mobilenet", layers, MobilenetV3.transform))
    found = finder.find_duplicates(image_dir=folder, min_similarity_threshold=0.8, scores=True)
sign = -1 if method == "hash" else 1
print(json.dumps([(a, b, sign * float(score)) for a, others in found.items() for b, score in others if a < b]))
