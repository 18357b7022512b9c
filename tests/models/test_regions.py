"""Vectors for windows of a picture, from the same pass."""

import numpy as np
import pytest
import torch
import transformers
from samples import PHOTOS

import lookalike
from lookalike.errors import ModelError
from lookalike.images.boxes import Box
from lookalike.images.decoding import read_picture
from lookalike.models.choices import HUB_NAMES

OPTIONS = {"input_size": "64x112"}  # 4 rows of 7 patches, so windows of 2 by 4


def test_regions_are_the_publishers_head_with_sharper_attention_to_windows():
    backbone = lookalike.load_model(**OPTIONS).backbone
    pixels = backbone.preprocessor(read_picture(PHOTOS / "astronaut.png"))[None]
    tower = transformers.SiglipVisionModel.from_pretrained(HUB_NAMES["siglip2"]).eval()
    head = next(module for name, module in tower.named_modules() if name.endswith("head"))
    with torch.inference_mode():
        inputs = torch.tensor(pixels / 127.5 - 1).float().permute(0, 3, 1, 2)
        tokens = tower(inputs, interpolate_pos_encoding=True).last_hidden_state
        vectors = [head(tokens)[0]]
        for query_part in (head.attention.in_proj_weight, head.attention.in_proj_bias):
            query_part[:768] *= 2
        for window in np.s_[:2, :4], np.s_[:2, 3:], np.s_[2:, :4], np.s_[2:, 3:]:
            offsets = torch.full((4, 7), -4.0)
            offsets[window] = 0
            pooled, _ = head.attention(head.probe, tokens, tokens, attn_mask=offsets.reshape(1, -1))
            vectors.append((pooled + head.mlp(head.layernorm(pooled)))[0, 0])
        expected = torch.nn.functional.normalize(torch.stack(vectors)).numpy()

    (on_cpu,) = backbone.embed_pixels_with_regions(pixels)
    assert (on_cpu * expected).sum(1).min() > 0.99
    assert on_cpu[0] @ backbone.embed_pixels(pixels)[0] > 0.99999
    on_torch = lookalike.load_model(speed="exact", device="torch-cpu", **OPTIONS).backbone
    assert (on_torch.embed_pixels_with_regions(pixels)[0] * expected).sum(1).min() > 0.9999


@pytest.mark.parametrize(
    ("resize", "top_left", "bottom_right"),
    [
        ("squash", (0, 0, 512, 256), (384, 192, 896, 448)),
        ("pad", (0, 0, 512, 288), (384, 160, 896, 448)),  # 224 pixels of margin above and below
        ("crop", (224, 0, 480, 256), (416, 192, 672, 448)),
    ],
)
def test_region_boxes_are_in_the_pictures_pixels(resize, top_left, bottom_right):
    backbone = lookalike.load_model(resize=resize).backbone
    first, *_, last = backbone.region_boxes(896, 448)
    assert (first, last) == (Box(*top_left), Box(*bottom_right))
    for size in [(1, 1), (1000, 1), (3, 60_000)]:
        assert all(box.within(*size) == box for box in backbone.region_boxes(*size))


def test_a_model_with_a_class_token_has_no_regions(tiny):
    backbone = lookalike.load_model(tiny).backbone
    assert not backbone.has_regions
    with pytest.raises(ModelError, match="no vectors for regions"):
        backbone.embed_pixels_with_regions(np.zeros((1, 32, 32, 3), np.uint8))
