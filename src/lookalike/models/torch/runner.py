"""Running a picture network on a device: in half precision where that keeps its vectors, in batches that fit."""

import copy
import threading
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from lookalike.errors import ModelError
from lookalike.models.devices import TORCH_CPU
from lookalike.models.encoder import Pixels, Vectors
from lookalike.models.preprocessing import Preprocessing
from lookalike.progress import log

MAX_BATCH = 256
_BYTES_A_PIXEL = 400  # of activations in half precision, with room for the widest transformers
_LEAST_COSINE = 0.999  # of half precision to full


def torch_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(one for one, found in present.items() if found))
    if not present.get(name, True):
        raise ModelError(f"torch finds no {name} device on this machine. Give --device cpu")
    return torch.device("cpu" if name == TORCH_CPU else name)


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    if device.type == "mps":
        return (torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()) // 2
    return 1024**3


class Runner:
    """`network` is in fp32, and takes normalised pictures: (pictures, 3, height, width)."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing, device: str, may_halve: bool) -> None:
        self.device, self._full = torch_device(device), network.eval().requires_grad_(False)
        self._mean, self._std = (
            255 * torch.tensor(values, device=self.device) for values in (preprocessing.mean, preprocessing.std)
        )
        self._lock, self._half, self.batch = threading.Lock(), None, 2
        height, width = preprocessing.height, preprocessing.width
        if may_halve and (self.device.type != "cpu" or device == TORCH_CPU):
            self._half = self._halved(trial_pictures(height, width))
        fitting = free_bytes(self.device) // (height * width * _BYTES_A_PIXEL * (1 if self._half else 2))
        self.batch = max(1, min(MAX_BATCH, fitting))

    @property
    def precision(self) -> str:
        return "fp16" if self._half else "fp32"

    def __call__(self, pixels: Pixels) -> Vectors:
        """(pictures, height, width, 3) to vectors of any length."""
        with self._lock:
            vectors = self._in_batches(pixels, self._half)
            if self._half and (overflown := ~np.isfinite(vectors).all(axis=1)).any():
                vectors[overflown] = self._in_batches(pixels[overflown], None)
            return vectors

    @cached_property
    def _placed(self) -> nn.Module:
        return self._full.to(self.device)

    def _halved(self, trial: Pixels) -> nn.Module | None:
        """The trial's full precision is the CPU's, so a device that computes wrongly is caught as well."""
        with torch.inference_mode():
            expected = self._full(self._normalised(trial).cpu())
        half = copy.deepcopy(self._full).half()
        for network in (half, None):
            cosines = torch.cosine_similarity(expected, torch.from_numpy(self._in_batches(trial, network)))
            if (cosines > _LEAST_COSINE).all():
                return network
        raise ModelError(f"the {self.device.type} device gives other vectors than the CPU. Give --device cpu")

    def _in_batches(self, pixels: Pixels, half: nn.Module | None) -> Vectors:
        parts, done = [], 0
        while done < len(pixels):
            batch = pixels[done : done + self.batch]
            try:
                network = half.to(self.device) if half else self._placed
                with torch.inference_mode():
                    x = self._normalised(batch)
                    parts.append(network(x.half() if half else x).float().cpu().numpy())
                done += len(batch)
            except RuntimeError as error:  # Apple's runtime has no class for it
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise ModelError(
                        f"the {self.device.type} device has no room for the model and one picture. "
                        "Close what else uses it, or give --device cpu"
                    ) from None
                self.batch = len(batch) // 2
                log.warning("Out of memory on the %s device: going on in batches of %d", self.device.type, self.batch)
        return np.concatenate(parts)

    def _normalised(self, pixels: Pixels) -> Tensor:
        """They travel as bytes, which is a quarter of the traffic."""
        x = torch.from_numpy(np.require(pixels, requirements="W")).to(self.device)
        return ((x - self._mean) / self._std).permute(0, 3, 1, 2)


def trial_pictures(height: int, width: int) -> Pixels:
    """Smooth waves of colour, and a patch of them on white."""
    rows, columns, channels = np.ogrid[:height, :width, :3]
    waves = 127 + 60 * np.sin(rows / height * (7 + 4 * channels)) + 60 * np.cos(columns / width * (13 - 5 * channels))
    is_middle = (abs(rows / height - 0.5) < 0.25) & (abs(columns / width - 0.5) < 0.25)
    return np.stack([waves, np.where(is_middle, waves, 255)]).astype(np.uint8)
