"""The few settings in which the supported transformers differ, read from a checkpoint's config.json."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from lookalike.errors import ModelError, cause
from lookalike.models.devices import require_packages


@dataclass(frozen=True)
class Tower:
    """The picture half or the text half of a model."""

    prefix: str  # of its tensors' names
    pooling: Literal["class token", "attention", "last token", "end token", "maximum", "its own"]
    projection: str | None = None
    defaults: dict[str, Any] = field(default_factory=dict)  # config.json omits what equals these

    @property
    def is_transformer(self) -> bool:
        """Whether the one transformer graph can run it."""
        return self.pooling not in ("maximum", "its own")


@dataclass(frozen=True)
class Family:
    """Models that share an architecture and the names of their tensors."""

    vision: Tower
    text: Tower | None
    names: dict[str, str]  # our name of a part: its names in checkpoints, with | between
    processor: dict[str, Any]  # what preprocessor_config.json says for the publisher's own models
    library: str | None = None  # that defines the network, where we have no graph for it


_BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12, "layer_norm_eps": 1e-6}
_SIGLIP = _BASE | {"hidden_act": "gelu_pytorch_tanh"}
_CLIP = _BASE | {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5}
_CLIP_TEXT = _CLIP | {"hidden_size": 512, "num_attention_heads": 8, "max_position_embeddings": 77}

_TWO_TOWER_NAMES = {
    "patches": "embeddings.patch_embedding",
    "class token": "embeddings.class_embedding",
    "positions": "embeddings.position_embedding.weight",
    "first norm": "pre_layrnorm",
    "block": "encoder.layers",
    "attention norm": "layer_norm1",
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "output": "self_attn.out_proj",
    "mlp norm": "layer_norm2",
    "last norm": "post_layernorm|final_layer_norm",
}

_IMAGENET_COLOURS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}

FAMILIES = {
    "siglip": Family(  # SigLIP 2 at a fixed resolution has this type too
        Tower("vision_model.", "attention", None, _SIGLIP | {"patch_size": 16, "image_size": 224}),
        Tower("text_model.", "last token", "text_model.head", _SIGLIP | {"max_position_embeddings": 64}),
        _TWO_TOWER_NAMES,
        {"do_center_crop": False, "image_mean": [0.5] * 3, "image_std": [0.5] * 3},
    ),
    "clip": Family(
        Tower("vision_model.", "class token", "visual_projection", _CLIP | {"patch_size": 32, "image_size": 224}),
        Tower("text_model.", "end token", "text_projection", _CLIP_TEXT),
        _TWO_TOWER_NAMES,
        {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]},
    ),
    "dinov2": Family(
        Tower("", "class token", None, _BASE | {"hidden_act": "gelu", "patch_size": 14}),
        None,
        {
            "patches": "embeddings.patch_embeddings.projection",
            "class token": "embeddings.cls_token",
            "positions": "embeddings.position_embeddings",
            "block": "encoder.layer",
            "attention norm": "norm1",
            "query": "attention.attention.query|attention.q_proj",
            "key": "attention.attention.key|attention.k_proj",
            "value": "attention.attention.value|attention.v_proj",
            "output": "attention.output.dense|attention.o_proj",
            "mlp norm": "norm2",
            "last norm": "layernorm",
        },
        {"size": 256, "crop_size": 224} | _IMAGENET_COLOURS,
    ),
    "resnet50": Family(  # timm's
        Tower("", "maximum", None, {"hidden_size": 2048, "patch_size": 32}),
        None,
        {},
        {"size": 235, "crop_size": 224} | _IMAGENET_COLOURS,
    ),
    "timm": Family(Tower("", "its own"), None, {}, {}, library="timm"),
    "transformers": Family(Tower("", "its own"), None, {}, {}, library="transformers"),
}

ACTIVATIONS = {"gelu": "Gelu", "gelu_pytorch_tanh": "FastGelu", "gelu_new": "FastGelu", "quick_gelu": "QuickGelu"}
_PICTURE_MODEL_KEYS = {"pretrained_cfg", "vision_config", "num_channels", "image_size"}


def read_settings(path: Path) -> dict[str, Any]:
    """Return one of a checkpoint's JSON files without its nulls, or nothing if there is no such file."""
    try:
        return {key: value for key, value in json.loads(path.read_bytes()).items() if value is not None}
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, AttributeError) as error:
        raise ModelError(f"{path} cannot be read: {cause(error)}") from None


def read_config(folder: Path) -> dict[str, Any]:
    """Return a checkpoint's config.json, with a `model_type` that is one of `FAMILIES`."""
    config = read_settings(folder / "config.json")
    if not config:
        raise ModelError(f"{folder} is not a model's folder: it has no config.json")
    model_type = config.get("model_type", config.get("architecture"))
    has_graph = model_type in FAMILIES and not config.get("use_swiglu_ffn")
    if has_graph:
        return config | {"model_type": model_type}
    if not config.keys() & _PICTURE_MODEL_KEYS:
        raise ModelError(f"{folder} holds a model of the type {model_type!r}, which takes no pictures")
    library = "timm" if "pretrained_cfg" in config else "transformers"
    require_packages(f"a model of the type {model_type!r}", "torch", "torchvision", library)
    return config | {"model_type": library}


@dataclass(frozen=True)
class Architecture:
    """One checkpoint's family, and the settings of each of its towers."""

    family: Family
    vision: dict[str, Any]
    text: dict[str, Any]  # empty for a picture-only model
    dimensions: int

    @classmethod
    def read(cls, folder: Path) -> "Architecture":
        """Read it from a checkpoint's folder."""
        config = read_config(folder)
        family = FAMILIES[config["model_type"]]
        vision = _tower_settings(config, family.vision, "vision_config")
        text = _tower_settings(config, family.text, "text_config") if family.text else {}
        for settings in (vision, text):
            if settings.get("hidden_act", "gelu") not in ACTIVATIONS:
                raise ModelError(f"{folder} uses the activation {settings['hidden_act']!r}, which does not run")
        dimensions = config.get("projection_dim", 512) if family.vision.projection else vision.get("hidden_size", 0)
        return cls(family, vision, text, dimensions)


def _tower_settings(config: dict[str, Any], tower: Tower, section: str) -> dict[str, Any]:
    """A model with one tower keeps them at the top level."""
    if tower.prefix:
        config = config.get(section, {}) | config.get(f"{section}_dict", {})
    return {key: config.get(key, default) for key, default in tower.defaults.items()}
