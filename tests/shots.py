"""The files of a family's drive, made of drawn scenes: photos with a camera's tags, RAW files and sidecars."""

import io
import json
import struct
from functools import cache

import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageFilter
from PIL.ExifTags import IFD, Base

NOON = "2021:08:07 12:00:00"
CLIP = b"\0\0\0\x10ftypisom\0\0\0\0" + struct.pack(">I4s", 1008, b"mdat") + bytes(range(250)) * 4


@cache
def _scene(seed, size):
    rng = np.random.default_rng(seed)
    width, height = 2 * size[0], 2 * size[1]
    image = Image.fromarray(rng.integers(50, 200, (3, 4, 3), np.uint8)).resize(
        (width, height), Image.Resampling.BICUBIC
    )
    pen = ImageDraw.Draw(image, "RGBA")
    for radius in np.geomspace(width / 8, 3, 900):
        x, y = rng.uniform(0, width), rng.uniform(0, height)
        colour = (*(rng.integers(30, 170) + rng.integers(0, 60, 3)).tolist(), 170)
        pen.regular_polygon((x, y, radius), int(rng.integers(3, 8)), rng.uniform(0, 360), colour)
    return image.filter(ImageFilter.GaussianBlur(0.8)).reduce(2)


def scene(seed=0, size=(400, 300)):
    """Shapes of all sizes, so that it has detail at every scale as a photograph does."""
    return _scene(seed, size).copy()


def with_noise(image, seed, strength=2):
    noise = np.random.default_rng(seed).normal(0, strength, (image.height, image.width, 1))
    return Image.fromarray((np.asarray(image) + noise).round().clip(0, 255).astype(np.uint8))


def tags(taken=NOON, **others):
    exif = Image.Exif()
    exif[Base.Make] = exif[Base.Model] = "Pinhole"
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in {"DateTimeOriginal": taken, **others}.items()})
    return exif


def encoded(image, format="JPEG", quality=90, **options):
    image.save(file := io.BytesIO(), format, quality=quality, **options)
    return file.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


def deep_tiff(image):
    tifffile.imwrite(file := io.BytesIO(), np.asarray(image).astype(np.uint16) * 256 + 99, photometric="rgb")
    return file.getvalue()


def raw_file(image):
    """A DNG with no preview, which is developed at half its size."""
    light = (np.asarray(image) / 255) ** 2.2 * 60000
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2] = light[::2, ::2, 0]
    mosaic[1::2, 1::2] = light[1::2, 1::2, 2]
    dng_tags = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    dng_tags += [(271, "s", 0, "Pinhole"), (272, "s", 0, "Pinhole"), (36867, "s", 0, NOON)]
    tifffile.imwrite(file := io.BytesIO(), mosaic.astype(np.uint16), photometric=32803, extratags=dng_tags)
    return file.getvalue()


def xmp(description="", **attributes):
    """An XMP packet. `exif_DateTimeOriginal` is the attribute exif:DateTimeOriginal."""
    spaces = {"exif": "exif/1.0/", "xmp": "xap/1.0/", "crs": "camera-raw-settings/1.0/", "aux": "exif/1.0/aux/"}
    listed = [f'xmlns:{prefix}="http://ns.adobe.com/{end}"' for prefix, end in spaces.items()]
    listed += [f'{name.replace("_", ":")}="{value}"' for name, value in attributes.items()]
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" {" ".join(listed)}>{description}'
        "</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


def takeout_json(title, **fields):
    return json.dumps({"title": title, "photoTakenTime": {"timestamp": "1628337600"}} | fields).encode()
