"""The same model as a plain fp32 ONNX export. WAY FOLDER OUT.npz MODEL_FOLDER

fastembed: its `ImageEmbedding`, with its own defaults.
rclip: ONNX Runtime as rclip sets it up, with a thread on each core, in batches of 8.
The first call exports the model.
"""

import os
import shutil
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from PIL import Image

NAME = "google/siglip2-base-patch16-224"
way, (folder, out, exported) = sys.argv[1], map(Path, sys.argv[2:])
graph, paths = exported / "onnx" / "vision_model.onnx", sorted(folder.iterdir())
if not graph.exists():
    import torch
    from transformers import AutoModel
    from transformers.utils import cached_file

    graph.parent.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "preprocessor_config.json"):
        shutil.copyfile(cached_file(NAME, name), exported / name)
    torch.onnx.export(
        AutoModel.from_pretrained(NAME).eval().vision_model,
        (torch.zeros(2, 3, 224, 224),),
        graph,
        input_names=["pixel_values"],
        output_names=["last_hidden_state", "pooler_output"],
        dynamic_axes={"pixel_values": {0: "pictures"}},
        dynamo=False,
    )

if way == "fastembed":
    from fastembed import ImageEmbedding

    vectors = np.array(
        list(ImageEmbedding(NAME, specific_model_path=str(exported), local_files_only=True).embed(paths))
    )
else:
    import onnxruntime

    options, batches = onnxruntime.SessionOptions(), []
    options.intra_op_num_threads = os.cpu_count()
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    for start in range(0, len(paths), 8):
        images = [Image.open(path).convert("RGB").resize((224, 224), 2) for path in paths[start : start + 8]]
        pixels = np.array(images, np.float32).transpose(0, 3, 1, 2) / 127.5 - 1
        batches.append(session.run(["pooler_output"], {"pixel_values": pixels})[0])
    vectors = np.concatenate(batches)
np.savez(out, ids=list(map(str, paths)), vectors=vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
