"""JPEG files to vectors with transformers on a GPU. WAY MODEL FOLDER OUT.npz DEVICE

usual: fp32, the model's own image processor, batches of 16.
loader: fp16, a DataLoader with a worker on each core, pinned bytes, batches of 256.
nvjpeg: fp16, decoded and resized on the GPU, batches of 256. Its resampling is not Pillow's.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision import io
from torchvision.transforms import v2
from transformers import AutoImageProcessor, AutoModel


class Files(torch.utils.data.Dataset):
    def __init__(self, paths, fit):
        self.paths, self.fit = paths, fit

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        if self.fit is None:
            return io.read_file(str(self.paths[number]))
        return v2.functional.pil_to_tensor(self.fit(Image.open(self.paths[number]).convert("RGB")))


def batches(way, paths, processor, device):
    if way == "usual":
        for start in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            yield processor(images, return_tensors="pt").pixel_values.to(device)
        return
    settings = processor.to_dict()
    size = settings["size"].get("shortest_edge") or (settings["size"]["height"], settings["size"]["width"])
    crop = [v2.CenterCrop(settings["crop_size"]["height"])] if settings.get("do_center_crop") else []
    fit = v2.Compose([v2.Resize(size, int(settings["resample"])), *crop])
    mean, std = (
        255 * torch.tensor(settings[name], device=device)[:, None, None] for name in ("image_mean", "image_std")
    )
    options = {"pin_memory": device == "cuda"} if way == "loader" else {"collate_fn": list}
    files = Files(paths, fit if way == "loader" else None)
    for batch in torch.utils.data.DataLoader(files, 256, num_workers=os.cpu_count(), **options):
        if way == "nvjpeg":
            batch = torch.stack(list(map(fit, io.decode_jpeg(batch, io.ImageReadMode.RGB, device))))
        yield ((batch.to(device, non_blocking=True) - mean) / std).half()


def main(way, name, folder, out, device):
    paths = sorted(Path(folder).iterdir())
    model = AutoModel.from_pretrained(name, dtype=torch.float32 if way == "usual" else torch.float16).eval().to(device)
    processor, embed = AutoImageProcessor.from_pretrained(name), getattr(model, "get_image_features", model)
    started = time.perf_counter()
    with torch.inference_mode():
        parts = [embed(pixel_values=batch).pooler_output for batch in batches(way, paths, processor, device)]
    vectors = torch.nn.functional.normalize(torch.cat(parts).float()).cpu().numpy()
    np.savez(out, ids=list(map(str, paths)), vectors=vectors)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
