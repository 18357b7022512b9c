"""Our graphs and tokenizers against transformers."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from samples import PHOTOS

import lookalike
from lookalike.models.choices import HUB_NAMES

PICTURES = [
    PHOTOS / name for name in ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "camera.png")
]
TEXTS = [
    "Red running shoes, size 42!",
    "giày chạy bộ màu đỏ",
    "کفش‌های دویدن قرمز",
    "Красные кроссовки",
    "猫 and a 🐕",
    "cats and dogs " * 40,
]


def unit(tensor):
    return torch.nn.functional.normalize(tensor.float(), dim=-1).numpy()


def cosines(ours, theirs):
    assert ours.dtype == np.float32
    return (ours.reshape(theirs.shape) * theirs).sum(-1)


def picture_outputs(model, pixels, **options):
    with torch.inference_mode():
        if model.config.model_type == "dinov2":
            return model(pixel_values=pixels)
        return model.get_image_features(pixel_values=pixels, **options)


@pytest.fixture(scope="module", params=["siglip2", "siglip", "dinov2", "clip"])
def reference(request, tiny):
    name = tiny if request.param == "clip" else HUB_NAMES[request.param]
    return SimpleNamespace(
        name=name,
        model=transformers.AutoModel.from_pretrained(name).eval(),
        processor=transformers.AutoImageProcessor.from_pretrained(name),
    )


def test_pictures_and_patches_agree(reference):
    images = [Image.open(path).convert("RGB") for path in PICTURES]
    outputs = picture_outputs(reference.model, reference.processor(images, return_tensors="pt").pixel_values)
    exact, balanced = (lookalike.load_model(reference.name, speed=speed) for speed in ("exact", "balanced"))

    assert cosines(exact.embed_images(PICTURES), unit(outputs.pooler_output)).min() > 0.9995
    assert cosines(balanced.embed_images(PICTURES), unit(outputs.pooler_output)).min() > 0.99
    assert exact.fingerprint == balanced.fingerprint

    tokens, kind = outputs.last_hidden_state[:1], reference.model.config.model_type
    if kind == "clip":  # transformers gives its last norm to the class token alone
        tokens = reference.model.vision_model.post_layernorm(tokens.clone()).detach()
    patches = tokens if kind == "siglip" else tokens[:, 1:]
    assert cosines(exact.embed_patches(PICTURES[0]), unit(patches)).mean() > 0.999


def test_int8_is_as_close_on_white_backgrounds():
    pages = [Image.new("RGB", (224, 224), "white") for _ in PICTURES]
    for page, path in zip(pages, PICTURES, strict=True):
        page.paste(Image.open(path).resize((110, 130)), (50, 40))
    exact, balanced = (lookalike.load_model(speed=speed).embed_images(pages) for speed in ("exact", "balanced"))
    assert cosines(balanced, exact).mean() > 0.995


def test_another_input_size_agrees(reference):
    model = lookalike.load_model(reference.name, speed="exact", input_size="336x112", resize="squash")
    image = Image.open(PICTURES[0]).resize((112, 336))
    pixels = reference.processor(image, do_resize=False, do_center_crop=False, return_tensors="pt").pixel_values
    expected = picture_outputs(reference.model, pixels, interpolate_pos_encoding=True).pooler_output
    assert cosines(model.embed_images(image), unit(expected)).min() > 0.9999


def test_tokens_and_texts_agree(reference):
    exact, balanced = (lookalike.load_model(reference.name, speed=speed) for speed in ("exact", "balanced"))
    if reference.model.config.model_type == "dinov2":
        with pytest.raises(lookalike.LookalikeError, match="siglip2, siglip, clip"):
            exact.embed_texts("a cat")
        return
    ids = transformers.AutoTokenizer.from_pretrained(reference.name)(
        [text.lower().strip() for text in TEXTS],
        padding="max_length",
        truncation=True,
        max_length=reference.model.config.text_config.max_position_embeddings,
        return_tensors="pt",
    ).input_ids
    with torch.inference_mode():
        expected = unit(reference.model.get_text_features(input_ids=ids).pooler_output)

    assert [exact.tokenize(text) for text in TEXTS] == ids.tolist()
    assert cosines(exact.embed_texts(TEXTS), expected).min() > 0.9999
    assert cosines(balanced.embed_texts(TEXTS), expected).min() > 0.99


@pytest.mark.parametrize("name", ["siglip2", "siglip"])
def test_a_folder_with_only_the_json_tokenizer_gives_the_same_tokens(name, tmp_path):
    from huggingface_hub import hf_hub_download

    from lookalike.models.tokenizer import Tokenizer

    shutil.copy(hf_hub_download(HUB_NAMES[name], "tokenizer.json"), tmp_path)
    tokenizer, model = Tokenizer(tmp_path, 64), lookalike.load_model(name)
    assert [tokenizer(text)[0] for text in TEXTS] == [model.tokenize(text) for text in TEXTS]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_in_shards_load(tiny, tmp_path, dtype):
    shutil.copytree(tiny, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.safetensors"))
    transformers.AutoModel.from_pretrained(tiny).to(dtype).save_pretrained(tmp_path, max_shard_size="100KB")
    half, full = (lookalike.load_model(folder, speed="exact") for folder in (tmp_path, tiny))
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    assert cosines(half.embed_images(PICTURES), full.embed_images(PICTURES)).min() > 0.999
    assert cosines(half.embed_texts(TEXTS), full.embed_texts(TEXTS)).min() > 0.999
