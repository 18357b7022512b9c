"""JPEG XL, Photoshop's files, deep TIFFs and colour tags."""

import io
import random
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms, PngImagePlugin
from samples import picture

from lookalike.errors import PictureError
from lookalike.images.decoding import open_image, pixel_count, read_picture

SCENE = np.asarray(picture(0))
OPAQUE = np.dstack([SCENE, np.full(SCENE.shape[:2], 255, np.uint8)])
# From linear sRGB to linear Display P3, as CSS Color 4 gives it.
TO_P3 = np.array([[0.82246, 0.17754, 0], [0.03319, 0.96681, 0], [0.01708, 0.07240, 0.91052]])


def error(content, expected=SCENE):
    found = np.asarray(read_picture(content).image, float)
    assert found.shape[:2] == expected.shape[:2]
    return np.abs(found - np.atleast_3d(expected)).mean()


def saved(samples, kind, **options):
    Image.fromarray(samples).save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def tiff(samples, **options):
    tifffile.imwrite(out := io.BytesIO(), samples, **options)
    return out.getvalue()


def psd(samples, colours=3, *, packed=False, large=False, resources=(), layers=b""):
    planes = np.moveaxis(np.atleast_3d(samples), 2, 0).astype(samples.dtype.newbyteorder(">"))
    header = struct.pack(">4sH6xHIIHH4x", b"8BPS", 1 + large, *planes.shape, 8 * planes.itemsize, colours)
    listed = b"".join(
        struct.pack(">4sH2xI", b"8BIM", number, len(content)) + content + bytes(len(content) % 2)
        for number, content in resources
    )
    rows = [row.tobytes() for plane in planes for row in plane]
    if packed:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, np.array([len(row) for row in rows], ">u4" if large else ">u2").tobytes())
    sections = len(listed).to_bytes(4) + listed + len(layers).to_bytes(8 if large else 4) + layers
    return header + sections + packed.to_bytes(2) + b"".join(rows)


def dated_exif():
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2017:03:04 05:06:07"
    return exif


def linear(samples):
    signal = samples / 255
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def in_p3(samples):
    light = linear(samples) @ TO_P3.T
    signal = np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055)
    return (signal * 255).round().astype(np.uint8)


def tagged_png(samples, primaries, transfer):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"cICP", bytes([primaries, transfer, 0, 1]))
    return saved(samples, "PNG", pnginfo=chunks)


@pytest.mark.parametrize("number_type", ["f2", "f4", "f8", "u2", "u4"])
@pytest.mark.parametrize(
    "options", [{}, {"planarconfig": "separate"}, {"compression": "zlib", "byteorder": ">"}, {"bigtiff": True}]
)
def test_a_deep_colour_tiff_reads(number_type, options):
    white = 1 if number_type[0] == "f" else np.iinfo(number_type).max
    samples = (SCENE / 255 * white).astype(number_type)
    stored = np.moveaxis(samples, 2, 0) if "planarconfig" in options else samples
    assert error(tiff(stored, photometric="rgb", **options)) < 0.6


def test_a_deep_tiff_may_be_grey_inverted_transparent_or_turned():
    grey = SCENE[..., 0]
    assert error(tiff(grey / 255), grey) == 0
    assert error(tiff(65535 - grey.astype("u2") * 257, photometric="miniswhite"), grey) == 0
    half = np.dstack([SCENE / 255, np.full(grey.shape, 0.5)])
    assert error(tiff(half, photometric="rgb", extrasamples=["unassalpha"]), SCENE / 2 + 127.5) < 1
    assert error(tiff(half * [0.5, 0.5, 0.5, 1], photometric="rgb", extrasamples=["assocalpha"]), SCENE / 2 + 127.5) < 1
    assert error(tiff(half[..., [0, 3]], photometric="minisblack", extrasamples=["unassalpha"]), grey / 2 + 127.5) < 1
    assert error(tiff(np.rot90(SCENE) / 255, photometric="rgb", extratags=[(274, "H", 1, 6)])) == 0


def test_a_few_highlights_or_holes_do_not_darken_a_float_picture():
    samples = (SCENE / 255).astype("f4")
    samples[0, :3] = [[900] * 3, [np.nan] * 3, [-0.1] * 3]
    assert error(tiff(samples, photometric="rgb")) < 0.5
    assert error(tiff(samples[..., 0]), SCENE[..., 0]) < 0.5
    assert error(tiff(SCENE.astype("f4"), photometric="rgb")) == 0


@pytest.mark.parametrize("options", [{}, {"packed": True}, {"packed": True, "large": True}, {"layers": bytes(9)}])
@pytest.mark.parametrize("samples", [SCENE, SCENE.astype("u2") * 257, (SCENE / 255).astype("f4")])
def test_a_photoshop_file_reads(samples, options):
    selection = np.zeros_like(samples[..., :1])  # a saved one is a further channel, and hides nothing
    assert error(psd(np.dstack([samples, selection]), **options)) == 0


@pytest.mark.parametrize(("colours", "channels"), [(1, 1), (3, 3), (4, 4), (9, 3)])
def test_a_photoshop_file_has_the_colours_that_pillow_reads(colours, channels):
    content = psd(OPAQUE[..., :channels], colours, packed=True)
    assert error(content, np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))) == 0


def test_a_photoshop_file_has_its_date_and_needs_its_merged_picture():
    assert read_picture(psd(SCENE, resources=[(1058, dated_exif().tobytes()[6:])])).facts["taken"].startswith("2017")
    with pytest.raises(PictureError, match="Maximize Compatibility"):
        read_picture(psd(SCENE, resources=[(1057, b"\0\0\0\1\0")], layers=b"\0\0\0\2ab"))


@pytest.mark.parametrize(
    ("samples", "options"),
    [
        (SCENE, {"lossless": True}),
        (SCENE, {"distance": 0.5, "usecontainer": True}),
        (OPAQUE, {}),
        ((linear(SCENE) * 65535).astype("u2"), {}),  # the encoder marks all deep samples as linear
        ((linear(SCENE) * 4095).astype("u2"), {"bitspersample": 12}),
        (linear(SCENE).astype("f4"), {}),
        (np.stack([SCENE, SCENE[::-1]]), {}),
    ],
)
def test_jpeg_xl_reads(samples, options):
    assert error(imagecodecs.jpegxl_encode(samples, effort=1, **options)) < 3


@pytest.mark.parametrize("size", [(1, 1), (8, 256), (64, 48), (160, 90), (513, 7), (3, 8193)])
def test_the_size_of_a_jpeg_xl_file_is_known_from_its_header(size):
    content = imagecodecs.jpegxl_encode(np.full(size[::-1], 99, np.uint8), effort=1)
    assert open_image(io.BytesIO(content[:40])).size == size
    assert pixel_count(content[:40]) == size[0] * size[1]
    assert read_picture(content).image.getpixel((0, 0)) == (99, 99, 99)


def test_jpeg_xl_has_the_date_in_its_box_or_in_the_jpeg_that_it_was_made_of():
    exif = bytes(4) + dated_exif().tobytes()[6:]
    plain = imagecodecs.jpegxl_encode(SCENE, usecontainer=True, effort=1)
    boxes = [b"Exif" + exif, b"brobExif" + imagecodecs.brotli_encode(exif)]
    files = [plain + (len(box) + 4).to_bytes(4) + box for box in boxes]
    files.append(imagecodecs.jpegxl_encode_jpeg(saved(SCENE, "JPEG", exif=dated_exif(), quality=95)))
    for content in files:
        assert error(content) < 3
        assert read_picture(content).facts["taken"] == "2017-03-04T05:06:07"


def test_frames_that_are_not_read_are_not_taken_for_absent():
    pages = tiff(np.stack([SCENE, SCENE]) / 255, photometric="rgb")
    for content in (pages, imagecodecs.jpegxl_encode(np.stack([SCENE, SCENE])), psd(SCENE, layers=b"\0\0\0\2ab")):
        with pytest.raises(PictureError, match="only the first frame"):
            open_image(io.BytesIO(content)).seek(1)
    assert open_image(io.BytesIO(tiff(SCENE / 255, photometric="rgb"))).n_frames == 1


def test_too_many_pixels_are_refused_by_the_header():
    side = (3 | 99_999 << 2) << 1  # in the fourth way of storing a number
    huge_jpeg_xl = b"\xff\x0a" + (side | 1 << 33 | 1 << 36).to_bytes(5, "little")
    huge_psd = psd(SCENE)[:14] + struct.pack(">II", 30_000, 30_000) + psd(SCENE)[22:]
    deep = tiff(np.zeros((77, 77, 3)), photometric="rgb").replace(struct.pack("<I", 77), struct.pack("<I", 15_000))
    for content in (
        huge_jpeg_xl,
        huge_psd,
        deep,
        tiff(np.zeros((2, 2, 9)), photometric="minisblack", planarconfig="contig"),
    ):
        with pytest.raises(PictureError, match="over the limit"):
            read_picture(content)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "write",
    [
        imagecodecs.jpegxl_encode,
        lambda scene: psd(scene, packed=True),
        lambda scene: tiff(scene / 255, photometric="rgb"),
    ],
)
def test_damage_gives_a_picture_or_a_picture_error(write):
    whole, generator, refused = write(SCENE), random.Random(0), 0
    for _ in range(100):
        data = bytearray(whole[: generator.choice([len(whole), generator.randrange(1, len(whole))])])
        data[generator.randrange(min(len(data), 200))] = generator.randrange(256)
        try:
            assert read_picture(bytes(data), side=32).image.mode == "RGB"
        except PictureError:
            refused += 1
    assert refused >= 30


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("content", [b"8BPS\0\1", b"II*\0", b"\0\0\0\x0cJXL \r\n\x87\n"])
def test_a_header_that_is_cut_off_is_called_damaged(content):
    with pytest.raises(PictureError, match="damaged"):
        read_picture(content)


def test_display_p3_is_converted_however_it_is_marked():
    wide = in_p3(SCENE)
    assert error(saved(wide, "PNG")) > 5
    assert error(tagged_png(wide, 12, 13)) < 0.7
    assert error(imagecodecs.avif_encode(wide, 100, primaries=12, transfer=13)) < 1.5

    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    starts = [struct.unpack_from(">I", profile, profile.index(tag) + 4)[0] + 8 for tag in (b"rXYZ", b"gXYZ", b"bXYZ")]
    of_srgb = np.array([struct.unpack_from(">3i", profile, start) for start in starts]).T
    for start, colorant in zip(starts, (of_srgb @ np.linalg.inv(TO_P3)).T, strict=True):
        struct.pack_into(">3i", profile, start, *colorant.round().astype(int))
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(profile))
    assert error(saved(wide, "PNG", icc_profile=bytes(profile))) < 0.7


@pytest.mark.parametrize("path", sorted(Path(__file__).with_name("tagged").iterdir()), ids=lambda path: path.name)
def test_other_encoders_files_come_out_upright_and_in_srgb(path):
    """Each is picture(0), converted as its name says, and encoded with cjxl or libheif."""
    assert error(path.read_bytes()) < 3


def test_srgb_is_left_as_it_is():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert error(saved(SCENE, "PNG", icc_profile=profile)) == error(tagged_png(SCENE, 1, 13)) == 0
    assert error(tagged_png(SCENE, 2, 2)) == error(tagged_png(SCENE, 200, 200)) == 0


@pytest.mark.parametrize("transfer", [16, 18])
def test_the_grey_card_of_an_hdr_picture_is_a_middle_grey(transfer):
    """BT.2408 puts an 18% card at 38% of the signal, for both PQ and HLG."""
    card = np.full((2, 2, 3), round(0.38 * 255), np.uint8)
    assert 0.12 < linear(np.asarray(read_picture(tagged_png(card, 9, transfer)).image)).mean() < 0.2
