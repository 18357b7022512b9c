import io
import os
import random
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageCms
from samples import picture

from lookalike.errors import PictureError
from lookalike.images import decoding
from lookalike.images.boxes import Box
from lookalike.images.decoding import decode, thumbnail

FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "GIF", "BMP"]
# How a camera that is held in each way stores an upright scene, by the EXIF standard's table.
STORED = {
    1: lambda scene: scene,
    2: np.fliplr,
    3: lambda scene: np.rot90(scene, 2),
    4: np.flipud,
    5: lambda scene: scene.transpose(1, 0, 2),
    6: lambda scene: np.rot90(scene, 1),
    7: lambda scene: np.rot90(scene, 2).transpose(1, 0, 2),
    8: lambda scene: np.rot90(scene, -1),
}


def read_picture(*arguments, **options):
    return decoding.read_picture(*arguments, **options).image


def saved(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def turned(scene, orientation, kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return saved(Image.fromarray(STORED[orientation](np.asarray(scene))), kind, exif=exif)


def distance(one, other):
    assert one.size == other.size
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_reads(kind):
    assert distance(read_picture(saved(picture(0), kind)), picture(0)) < 6


def test_an_avif_with_two_association_boxes_reads():
    data = saved(picture(0), "AVIF")
    empty = struct.pack(">I4sII", 16, b"ipma", 0, 0)
    box = data.index(b"ipma") - 4
    data = bytearray(data[:box] + empty + data[box:])
    pixels = struct.pack(">I", data.index(b"mdat") + 4 - len(empty))
    for number in (data.index(b"meta") - 4, data.index(b"iprp") - 4, data.index(pixels, data.index(b"iloc"))):
        struct.pack_into(">I", data, number, struct.unpack_from(">I", data, number)[0] + len(empty))
    assert distance(read_picture(bytes(data)), picture(0)) < 6


def test_heic_reads():
    """The file is picture(0), encoded with libheif."""
    assert distance(read_picture(os.path.join(os.path.dirname(__file__), "colours.heic")), picture(0)) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"])
@pytest.mark.parametrize("orientation", STORED)
def test_pictures_come_out_upright(kind, orientation):
    decoded = decode(io.BytesIO(turned(picture(0), orientation, kind)), "")
    assert distance(decoded.image, picture(0)) < 6
    assert (decoded.facts["width"], decoded.facts["height"]) == (48, 40)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_a_box_is_in_upright_pixels_at_any_scale(kind, orientation):
    scene, box = picture(1, (1200, 800)), Box(700, 100, 1100, 420)
    part = read_picture(turned(scene, orientation, kind), side=50, box=box)
    assert 50 <= min(part.size) < 110
    assert distance(part, scene.crop(box).resize(part.size)) < 4


@pytest.mark.parametrize(
    ("image", "kind", "options", "expected"),
    [
        (Image.new("RGBA", (1, 1), (0, 0, 0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("RGBA", (1000, 1), (255, 0, 0, 128)), "TIFF", {}, (255, 127, 127)),
        (Image.new("RGBA", (8, 8), (0, 0, 0, 0)), "AVIF", {}, (255, 255, 255)),
        (Image.new("RGBA", (2, 2), (9, 99, 199, 255)), "PNG", {}, (9, 99, 199)),
        (Image.new("LA", (2, 2), (0, 0)), "PNG", {}, (255, 255, 255)),
        (Image.new("P", (2, 2), 0), "GIF", {"transparency": 0}, (255, 255, 255)),
        (Image.new("RGB", (2, 2), (9, 99, 199)).quantize(), "PNG", {}, (9, 99, 199)),
        (Image.new("I;16", (2, 2), 257 * 100), "PNG", {}, (100, 100, 100)),
        (Image.new("I;16", (2, 2), 200), "PNG", {}, (1, 1, 1)),
        (Image.new("I;16", (2, 2), 200), "PNG", {"transparency": 200}, (255, 255, 255)),
        (Image.new("I;16B", (2, 2), 257 * 100), "TIFF", {}, (100, 100, 100)),
        (Image.new("F", (2, 2), 0.2), "TIFF", {}, (51, 51, 51)),
        (Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG", {}, (0, 255, 255)),
        (Image.new("1", (2, 2), 1), "BMP", {}, (255, 255, 255)),
        (Image.new("RGB", (2, 2), "red"), "PNG", {"icc_profile": b"broken"}, (255, 0, 0)),
        (Image.new("RGB", (2, 2), "red"), "PNG", {"exif": b"Exif\0\0broken"}, (255, 0, 0)),
    ],
)
def test_colours_are_those_that_a_viewer_shows(image, kind, options, expected):
    assert read_picture(saved(image, kind, **options)).getpixel((0, 0)) == expected


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("box", [None, Box(13, 21, 400, 333)])
def test_shrinking_shifts_nothing(kind, orientation, box):
    """A ramp's mean tells where its edges are. 401 and 337 leave one real pixel in the last shrunk one."""
    ramps = np.stack([*np.meshgrid(np.linspace(0, 255, 401), np.linspace(0, 255, 337)), np.zeros((337, 401))], -1)
    scene = Image.fromarray(ramps.round().astype(np.uint8))
    decoded = decoding.read_picture(turned(scene, orientation, kind), side=32, box=box)
    small = decoded.image.resize((16, 16), Image.Resampling.BILINEAR, decoded.region)
    assert np.mean(small, axis=(0, 1))[:2] == pytest.approx(np.mean(scene.crop(box), axis=(0, 1))[:2], abs=0.8)


def test_a_colour_profile_is_applied_at_every_size():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "swap".encode("utf-16-be"))
    data = saved(Image.new("RGB", (2, 2), "red"), "PNG", icc_profile=swapped)
    decoded = decoding.read_picture(data)
    assert decoded.image.getpixel((0, 0)) == (0, 0, 255)
    assert decoded.resize((1, 1), Image.Resampling.BILINEAR, decoded.region).getpixel((0, 0)) == (0, 0, 255)
    assert read_picture(decoded.thumbnail()).getpixel((0, 0)) == pytest.approx((0, 0, 255), abs=2)


def test_200_megapixels_are_read_at_reduced_scale():
    decoded = decode(io.BytesIO(saved(Image.new("L", (16320, 12240), 90), "JPEG")), "", side=448)
    assert decoded.image.size == (680, 510)
    assert decoded.facts == {"width": 16320, "height": 12240}


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [18_000, 100_000])
def test_more_is_refused_by_its_header(side):
    png = saved(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(PictureError, match="limit of 300 megapixels"):
        read_picture(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", FORMATS)
def test_damage_gives_a_picture_or_a_picture_error(kind):
    whole, rng, refused = saved(picture(0), kind), random.Random(0), 0
    for _ in range(60):
        data = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        data[rng.randrange(min(len(data), 300))] = rng.randrange(256)
        try:
            assert read_picture(bytes(data), side=32).mode == "RGB"
        except PictureError:
            refused += 1
    assert refused >= 10


def test_a_users_image_object_is_left_as_it_was():
    image = Image.open(io.BytesIO(turned(picture(0, (800, 400)), 6, "JPEG")))
    assert read_picture(image, side=50).size == (100, 50)
    assert image.size == (400, 800)


def test_exif_becomes_facts_and_stays_out_of_thumbnails():
    exif = Image.Exif()
    exif.update({ExifTags.Base.Make: "NIKON CORPORATION", ExifTags.Base.Model: "NIKON D750\0"})
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:07:14 18:30:05"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "S", 2: (33, 51, 36), 3: "E", 4: (151, 12, 0)})
    decoded = decode(io.BytesIO(saved(picture(0), "JPEG", exif=exif, comment="private")), "")
    assert decoded.facts == {
        "width": 48,
        "height": 40,
        "taken": "2019-07-14T18:30:05",
        "camera": "NIKON D750",
        "latitude": -33.86,
        "longitude": 151.2,
    }
    assert not any(secret in thumbnail(decoded.image) for secret in (b"NIKON", b"private"))


def test_a_raw_file_is_read_by_its_preview(tmp_path):
    path, scene = tmp_path / "shot.DNG", picture(0, (96, 64))
    camera = [(50706, "B", 4, (1, 4, 0, 0)), (271, "s", 0, "Acme"), (272, "s", 0, "One"), (274, "H", 1, 6)]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(path) as file:
        file.write(STORED[6](np.asarray(scene)), photometric="rgb", subfiletype=1, subifds=1, extratags=camera)
        file.write(np.zeros((384, 256), np.uint16), photometric="cfa", subfiletype=0, extratags=sensor)
    with path.open("rb") as file:
        decoded = decode(file, path.name)
    assert distance(decoded.image, scene) < 1
    assert decoded.facts["camera"] == "Acme One"
    with pytest.raises(PictureError, match="not a RAW file"):
        decode(io.BytesIO(b"nothing of the kind" * 100), "shot.cr2")
