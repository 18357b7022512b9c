"""Picture models as timm and transformers define them. No code from a model's folder is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from lookalike.errors import LookalikeError, ModelError, UsageError, cause
from lookalike.images.decoding import read_picture
from lookalike.models.architectures import Architecture
from lookalike.models.choices import ModelChoice
from lookalike.models.preprocessing import Preprocessing, TorchvisionPreprocessing
from lookalike.models.torch.runner import trial_pictures


class Loaded(NamedTuple):
    network: nn.Module
    preprocessing: Preprocessing
    dimensions: int


def load(folder: Path, architecture: Architecture, choice: ModelChoice) -> Loaded:
    """It is tried on a picture, beside the library's own preprocessing, and refused if the two disagree."""
    if choice.input_size or choice.speed == "fast":
        raise UsageError(f"{choice.name} runs at its own input size, so without --input-size and --speed fast")
    with _refusing(folder), torch.random.fork_rng(devices=[]):
        is_timm = architecture.family.library == "timm"
        network, settings, their_way = (_timm if is_timm else _transformers)(folder)
        kind = TorchvisionPreprocessing if is_timm else Preprocessing
        own, picture = kind.of(settings), read_picture(Image.fromarray(trial_pictures(300, 400)[0]))
        ours = torch.tensor((own(picture) / 255 - own.mean) / own.std, dtype=torch.float32).permute(2, 0, 1)[None]
        theirs = their_way(picture.image)
        if ours.shape != theirs.shape or (ours - theirs).abs().mean() > 0.02 * theirs.std():
            raise ModelError(f"{folder} prepares its pictures in a way that Lookalike does not have")
        with torch.inference_mode():
            first, second = (network.eval()(ours) for _ in range(2))
    if first.ndim != 2 or not torch.allclose(first, second, atol=1e-4):
        raise ModelError(f"{folder} does not give one and the same vector for a picture")
    return Loaded(network, kind.of(settings, choice), first.shape[1])


def load_resnet(folder: Path) -> nn.Module:
    """As `models/onnx/resnet.py` has it."""
    with _refusing(folder):
        return _timm(folder, global_pool="max")[0]


@contextmanager
def _refusing(folder: Path) -> Iterator[None]:
    try:
        yield
    except LookalikeError:
        raise
    except Exception as error:  # on a model that they do not know, the libraries raise almost anything
        raise ModelError(f"{folder} cannot be run as a picture model: {cause(error)}") from None


def _timm(folder: Path, **options: Any) -> tuple[nn.Module, dict[str, Any], Any]:
    import timm
    import timm.data

    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0, **options)
    data = timm.data.resolve_model_data_config(network)
    height, width = data["input_size"][1:]
    settings = {
        "do_center_crop": data["crop_mode"] != "squash",
        "crop_size": {"height": height, "width": width},
        "size": {"height": int(height / data["crop_pct"]), "width": int(width / data["crop_pct"])},
        "resample": Image.Resampling[data["interpolation"].upper()],
        "image_mean": data["mean"],
        "image_std": data["std"],
    }
    return network, settings, lambda image: timm.data.create_transform(**data)(image)[None]


def _transformers(folder: Path) -> tuple[nn.Module, dict[str, Any], Any]:
    import transformers
    from huggingface_hub.utils.tqdm import disable_progress_bars

    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()  # it would list the classifier's weights, which go unused
    transformers.logging.disable_progress_bar()
    try:
        with disable_progress_bars():
            processor = transformers.AutoImageProcessor.from_pretrained(folder, **safely)
            model, loading = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **safely
            )
    finally:
        transformers.logging.set_verbosity(verbosity)
    missing = sorted(loading["missing_keys"])
    if lacking := [name for name in missing if not name.startswith("pooler.")]:
        raise ModelError(f"{folder} lacks weights such as {lacking[0]}")
    settings = {name: value for name, value in processor.to_dict().items() if value is not None}
    size = settings.get("size", {})
    if "crop_pct" in settings and (side := size.get("shortest_edge", 384)) < 384:  # ConvNeXt's way, and ResNet's
        settings |= {"do_center_crop": True, "crop_size": side, "size": int(side / settings["crop_pct"])}
    return (
        _Pooled(model, has_pooler=not missing),
        {"do_center_crop": False} | settings,
        lambda image: torch.from_numpy(np.asarray(processor(image)["pixel_values"][0]))[None],
    )


class _Pooled(nn.Module):
    """The model's own picture vector. Where the checkpoint has no pooler, the class token or the mean of the map."""

    def __init__(self, model: Any, has_pooler: bool) -> None:
        super().__init__()
        self.model, self.has_pooler = model, has_pooler

    def forward(self, x: Tensor) -> Any:
        output = getattr(self.model, "get_image_features", self.model)(pixel_values=x)
        if self.has_pooler and (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        states = output.last_hidden_state
        return states.mean(dim=(2, 3)) if states.ndim == 4 else states[:, 0]
