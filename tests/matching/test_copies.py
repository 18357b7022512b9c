"""Verdicts on real photographs, none of which the thresholds were chosen on."""

import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from samples import PHOTOS, photo

from benchmarks import edits
from lookalike.matching.copies import compare
from lookalike.matching.features import comparison_pixels, extract_features
from lookalike.matching.verdicts import Kind

NAMES = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png"]


def saved(image):
    image.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return comparison_pixels(Image.open(file))


def verdict(first, second):
    return compare(extract_features(first), extract_features(second), lambda: (first, second)).verdict


def kind(first, second):
    return verdict(saved(first), saved(second)).kind


@pytest.mark.parametrize("edit", edits.EDITS)
def test_each_edit_is_a_copy_of_its_own_photo_alone(edit):
    made = [edit(photo(name), np.random.default_rng(seed)) for seed, name in enumerate(NAMES)]
    assert [kind(photo(name), copy) for name, copy in zip(NAMES, made, strict=True)] == [Kind.COPY] * 4
    same_edit = [edit(photo(name).resize((400, 300)), np.random.default_rng(0)) for name in NAMES[:2]]
    assert kind(*same_edit) == Kind.DIFFERENT


@pytest.mark.parametrize(
    ("edit", "flaw"), [("cropped", "cropped"), ("framed", "covered"), ("watermarked", "covered"), ("grey", "greyed")]
)
def test_the_verdict_says_which_is_the_edit(edit, flaw):
    original = photo("coffee.png")
    looks = saved(getattr(edits, edit)(original, np.random.default_rng(1))), saved(original)
    assert (getattr(verdict(*looks), flaw), getattr(verdict(*looks[::-1]), flaw)) == (1, -1)


def product(colour):
    """A textured thing on white."""
    texture = np.asarray(photo("brick.png").convert("L").resize((160, 160)), float)[..., None] / 160
    page, mask = Image.new("RGB", (300, 300), "white"), Image.new("L", (160, 160))
    ImageDraw.Draw(mask).polygon([(0, 30), (120, 0), (159, 140), (30, 159)], 255)
    page.paste(Image.fromarray((texture * colour).clip(0, 255).astype(np.uint8)), (70, 70), mask)
    return page


@pytest.mark.parametrize("colour", [(40, 60, 200), (200, 110, 30), (25, 25, 25), (220, 220, 220)])
def test_one_product_in_two_colours_is_no_copy(colour):
    assert kind(product((200, 40, 40)), product((200, 40, 40)).resize((200, 200))) == Kind.COPY
    assert kind(product((200, 40, 40)), product(colour)) != Kind.COPY


def test_a_pale_product_that_fills_the_picture_is_no_copy_in_another_tint():
    def pale(tint):
        page = Image.new("RGB", (224, 224), "white")
        shading = np.asarray(photo("astronaut.png").convert("L").resize((150, 210)), float)[..., None] / 4
        page.paste(Image.fromarray((tint - shading).astype(np.uint8)), (37, 7))
        return page

    assert kind(pale(np.array([238, 236, 232])), pale(np.array([240, 218, 242]))) != Kind.COPY


def test_two_products_in_one_window_are_no_copies():
    def shown(name, size):
        page = Image.new("RGB", (300, 300), "white")
        page.paste(photo(name).resize(size), (150 - size[0] // 2, 150 - size[1] // 2))
        return edits.screenshotted(page, np.random.default_rng(2))

    assert kind(shown("page.png", (90, 90)), shown("text.png", (110, 200))) != Kind.COPY


def test_a_recoloured_part_of_a_scene_is_no_copy():
    pixels = np.array(photo("astronaut.png"))
    suit = pixels[..., 0].astype(int) > pixels[..., 2].astype(int) + 90
    pixels[suit] = pixels[suit][:, ::-1]
    assert kind(photo("astronaut.png"), Image.fromarray(pixels)) != Kind.COPY


def test_a_second_shot_is_similar():
    assert kind(photo("motorcycle_left.png"), photo("motorcycle_right.png")) == Kind.SIMILAR


def test_one_form_with_other_entries_is_no_copy():
    def invoice(*entries):
        page = Image.new("RGB", (600, 800), "white")
        lines = [f"Line {n}: terms of delivery and payment" for n in range(16)]
        lines[7:9] = entries
        ImageDraw.Draw(page).multiline_text((40, 40), "\n".join(lines), "black", ImageFont.load_default(26), spacing=20)
        return page

    assert kind(invoice("To: Acme Tools", "Total: 1,204.50"), invoice("To: Zenith Paper", "Total: 87.00")) != Kind.COPY


def test_blanks_icons_and_odd_shapes_match_nothing():
    odd = [Image.new("RGB", (200, 200), shade) for shade in ("white", "#fefefe", "black")]
    odd += [Image.open(PHOTOS / "logo.png").resize(size) for size in ((1, 1), (16, 16), (2000, 3), (30, 900))]
    assert {kind(first, second) for n, first in enumerate(odd) for second in odd[:n]} == {Kind.DIFFERENT}
