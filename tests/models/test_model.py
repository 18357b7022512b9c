import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from samples import draw, picture

import lookalike
from lookalike.errors import ModelError, PictureError, UsageError
from lookalike.images.decoding import read_picture


def test_a_vector_does_not_depend_on_its_company_or_its_form(tiny, tmp_path):
    model, path = lookalike.load_model(tiny), draw(tmp_path / "a.png", 0)
    among_many = model.embed_images(picture(seed) for seed in range(20))
    assert among_many.shape == (20, 24)
    assert np.allclose(np.linalg.norm(among_many, axis=1), 1)
    assert np.allclose(model.embed_images([path, str(path), path.read_bytes()]), among_many[0], atol=1e-3)
    assert np.allclose(model.embed_images(picture(13)), among_many[13], atol=1e-3)
    assert model.embed_images([]).shape == model.embed_texts([]).shape == (0, 24)


def test_the_fingerprint_follows_weights_and_preprocessing_and_not_the_folder(tiny, other_tiny, tmp_path):
    choices = [{}, {"speed": "fast"}, {"resize": "pad"}, {"resize": "squash"}, {"input_size": (64, 32)}]
    fingerprints = [lookalike.load_model(tiny, **choice).fingerprint for choice in choices]
    assert len({*fingerprints, lookalike.load_model(other_tiny).fingerprint}) == 6
    copy = shutil.copytree(tiny, tmp_path / "copy")
    assert lookalike.load_model(copy, resize="crop", input_size=32).fingerprint == fingerprints[0]


@pytest.mark.parametrize(("resize", "keeps_head", "has_margin"), [("crop", 0, 0), ("pad", 1, 1), ("squash", 1, 0)])
def test_each_way_of_fitting_a_tall_picture(tiny, resize, keeps_head, has_margin):
    person = Image.new("RGB", (100, 400), "blue")
    person.paste("red", (0, 0, 100, 60))
    preprocessor = pickle.loads(pickle.dumps(lookalike.load_model(tiny, resize=resize).backbone.preprocessor))
    pixels = preprocessor(read_picture(person))
    assert tuple(pixels[0, 16]) == ((255, 0, 0) if keeps_head else (0, 0, 255))
    assert tuple(pixels[16, 0]) == ((255, 255, 255) if has_margin else (0, 0, 255))
    for size in [(1, 1), (1000, 1), (1, 60_000), (33, 47)]:
        assert preprocessor(read_picture(Image.new("RGB", size))).shape == (32, 32, 3)


def test_long_text_is_cut_with_a_notice(tiny, caplog):
    model = lookalike.load_model(tiny)
    model.embed_texts("red " * 75)
    assert "cut" not in caplog.text
    assert np.array_equal(model.embed_texts("red " * 1_000_000), model.embed_texts("red " * 75))
    assert "cut to the model's 77 tokens" in caplog.text


def test_a_damaged_graph_is_built_again(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("LOOKALIKE_CACHE", str(tmp_path))
    expected = lookalike.load_model(tiny).embed_images(picture(0))
    for name in ("graph.onnx", "graph.weights"):
        next(tmp_path.rglob(name)).write_bytes(b"damaged")
        assert np.array_equal(lookalike.load_model(tiny).embed_images(picture(0)), expected)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", None, "no config.json"),
        ("config.json", "{", "config.json cannot be read"),
        ("config.json", '{"model_type": "bert"}', "'bert'"),
        ("config.json", '{"model_type": "clip"}', "do not fit config.json"),
        ("model.safetensors", None, "no model.safetensors"),
        ("model.safetensors", "cut off", "model.safetensors is damaged"),
    ],
)
def test_a_bad_model_folder_is_explained(tiny, tmp_path, file, content, message):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / file).write_text(content) if content else (folder / file).unlink()
    with pytest.raises(ModelError, match=message):
        lookalike.load_model(folder).embed_images(picture(0))


def test_wrong_calls_are_explained(tiny):
    with pytest.raises(ModelError, match="Did you mean 'dinov2'"):
        lookalike.load_model("dino2")
    with pytest.raises(UsageError, match="HEIGHTxWIDTH"):
        lookalike.load_model(tiny, input_size="9000x9000")
    with pytest.raises(PictureError, match=r"absent\.jpg: not found"):
        lookalike.load_model(tiny).embed_images(["absent.jpg"])


def test_a_repeated_query_does_not_run_the_text_tower_again(tiny, monkeypatch):
    model = lookalike.load_model(tiny)
    first = model.embed_texts("red shoes")
    expected = first.copy()
    first[:] = 0  # the caller's array is its own
    other = model.embed_texts("blue shoes")
    monkeypatch.setattr(model.backbone.cpu_towers, "run", None)
    assert np.array_equal(model.embed_texts(" Red  SHOES"), expected)
    assert not np.allclose(other, expected)
