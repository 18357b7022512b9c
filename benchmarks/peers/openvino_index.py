"""OpenVINO on the same model, with its throughput hint and its cache of compiled models. WAY FOLDER OUT.npz MODEL.xml

default: at the precision that it picks for the CPU.
int8: NNCF's int8 weights, and dynamic quantisation in groups of 128, the quickest size among 32, 128, 256 and 768.
The first call converts the model.
"""

import os
import sys
from pathlib import Path

os.environ["CI"] = "true"  # OpenVINO's and NNCF's switch for sending no telemetry

import numpy as np
import openvino
from PIL import Image

way = sys.argv[1]
folder, out, converted = map(Path, sys.argv[2:])
if not converted.exists():
    import torch
    from transformers import AutoModel

    tower = AutoModel.from_pretrained("google/siglip2-base-patch16-224").eval().vision_model
    shape = [1, 3, 224, 224]
    model = openvino.convert_model(tower, example_input=torch.zeros(shape), input=shape)
    if way == "int8":
        import nncf

        model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT8_SYM)
    openvino.save_model(model, converted, compress_to_fp16=False)

settings = {"PERFORMANCE_HINT": "THROUGHPUT", "CACHE_DIR": str(converted.with_suffix(".cache"))}
if way == "int8":
    settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = "128"

paths = sorted(folder.iterdir())
vectors = np.zeros((len(paths), 768), np.float32)
queue = openvino.AsyncInferQueue(openvino.compile_model(converted, "CPU", settings))
queue.set_callback(lambda request, row: np.copyto(vectors[row], request.get_output_tensor(1).data[0]))
for row, path in enumerate(paths):
    image = Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR)
    queue.start_async(np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 127.5 - 1, row)
queue.wait_all()
np.savez(out, ids=list(map(str, paths)), vectors=vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
