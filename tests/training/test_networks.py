"""Each network that is trained in torch, against the form in which it runs without torch."""

import numpy as np
import pytest
import torch
from PIL import Image
from samples import PHOTOS
from torch import nn

import lookalike
from lookalike.errors import UsageError
from lookalike.images.decoding import read_picture
from lookalike.models.backbone import Backbone
from lookalike.models.word_tower import Vocabulary
from lookalike.training.gradients.blocks import TrainableBlocks
from lookalike.training.gradients.networks import CustomHead, GruTextEncoder


def test_a_custom_head_runs_without_torch():
    torch.manual_seed(0)
    layers = nn.Sequential(
        *(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.GELU(), nn.Dropout(), nn.LayerNorm(8)),
        *(nn.Sequential(nn.ReLU(), nn.Linear(8, 5, bias=False)), nn.Tanh()),
    )
    layers(torch.randn(9, 6))  # moves the running statistics
    vectors = torch.randn(4, 6)
    expected = nn.functional.normalize(layers.eval()(vectors)).detach().numpy()
    np.testing.assert_allclose(CustomHead(layers, 6).export()(vectors.numpy()), expected, atol=1e-5)
    with pytest.raises(UsageError, match="must run without torch"):
        CustomHead(nn.Sequential(nn.Softplus()), 6)
    with pytest.raises(UsageError, match="7 dimensions"):
        CustomHead(layers, 7)


def test_the_word_tower_equals_torchs():
    texts = ["Áo dài đỏ", "赤い靴 size-42", "x"]
    words = GruTextEncoder(Vocabulary.of(texts[:2]), texts, 8).eval()
    expected = torch.nn.functional.normalize(words(np.arange(3))).detach().numpy()
    np.testing.assert_allclose(words.export()(texts), expected, atol=1e-5)
    assert words.vocabulary.words == ["áo", "dài", "đỏ", "赤", "い", "靴", "size", "42"]


def test_resnet_equals_timm():
    import timm

    reference = timm.create_model("resnet50.a1_in1k", pretrained=True, num_classes=0, global_pool="max").eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(reference))
    backbone = lookalike.load_model("resnet50").backbone
    image = Image.open(PHOTOS / "astronaut.png")
    pixels = backbone.preprocessor(read_picture(image))
    same_pixels = transform.transforms[-1](torch.tensor(pixels).permute(2, 0, 1) / 255)
    with torch.no_grad():
        expected = torch.nn.functional.normalize(reference(torch.stack([same_pixels, transform(image)]))).numpy()
    assert backbone.embed_pixels(pixels[None]).shape == (1, 2048)
    exact, own_crop = expected @ backbone.embed_images(image)[0]
    assert exact > 0.99999
    assert own_crop > 0.97  # timm's crop lies one pixel further


@pytest.mark.parametrize(("name", "rank"), [("tiny", 2), ("dinov2", 0), ("siglip2", 0)])
def test_trained_blocks_equal_the_graph_that_runs_them(name, rank, tiny):
    backbone = lookalike.load_model(tiny if name == "tiny" else name, speed="exact", input_size=64).backbone
    first = backbone.architecture.vision["num_hidden_layers"] - 2
    pixels = backbone.preprocessor(read_picture(PHOTOS / "astronaut.png"))
    tokens, frozen = backbone.tokens(pixels, first, with_vector=True)
    blocks = TrainableBlocks(backbone, lambda *_: tokens[None], first_block=first, rank=rank, patch_keep_rate=1, seed=0)
    blocks.eval()
    assert blocks(np.zeros(1, int))[0].detach().numpy() @ frozen == pytest.approx(1, abs=1e-4)
    torch.manual_seed(0)
    for parameter in filter(lambda one: one.requires_grad, blocks.parameters()):
        parameter.data += 0.5 * torch.randn_like(parameter)
    changed = blocks(np.zeros(1, int))[0].detach().numpy()
    assert changed @ frozen < 0.99
    exported = Backbone(backbone.choice, blocks.export())
    assert changed @ exported.embed_pixels(pixels[None])[0] == pytest.approx(1, abs=1e-4)
