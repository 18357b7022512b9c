"""Photoshop's PSD and PSB files, read by the merged picture that follows their layers."""

import io
import struct
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lookalike.errors import PictureError
from lookalike.images.array_image import ArrayImage
from lookalike.images.limits import check_size

SIGNATURES = (b"8BPS",)

_MODES = {1: "L", 3: "RGB", 4: "CMYK", 8: "L", 9: "LAB"}  # 8 is duotone. The merged picture is over white already
_SAMPLE_TYPES = {8: "u1", 16: ">u2", 32: ">f4"}
_ICC_PROFILE, _VERSION_INFO, _EXIF, _XMP = 1039, 1057, 1058, 1060
_RAW, _PACKBITS = 0, 1
_MAX_RESOURCES = 10_000


def open_psd(file: IO[bytes]) -> Image.Image:
    """Open a Photoshop file. Its layers count as further frames, which are not read."""
    version, channels, height, width, bits, colours = struct.unpack(">4xH6xHIIHH", file.read(26))
    if colours not in _MODES or bits not in _SAMPLE_TYPES:  # a palette, or a bit for each pixel
        file.seek(0)
        return Image.open(file, formats=["PSD"])
    mode = _MODES[colours]
    check_size(width, height, len(mode), bits)
    is_large_format = version == 2
    file.seek(int.from_bytes(file.read(4)), io.SEEK_CUR)
    resources = _read_resources(file)
    length_bytes = 8 if is_large_format else 4
    merged_start = int.from_bytes(file.read(length_bytes)) + file.tell()
    has_layers = file.tell() < merged_start and (any(file.read(length_bytes)) or bits > 8)
    if has_layers and resources.get(_VERSION_INFO, b"")[4:5] == b"\0":
        raise PictureError("it holds no merged picture. Save it from Photoshop with Maximize Compatibility on")
    white = None if bits == 32 else 2**bits - 1

    def read_planes() -> list[NDArray[Any]]:
        file.seek(merged_start)
        packed = _read_channels(file, channels, len(mode), height, width * bits // 8, is_large_format)
        planes = [np.frombuffer(plane, _SAMPLE_TYPES[bits]).reshape(height, width) for plane in packed]
        return [(white or 1) - plane for plane in planes] if mode == "CMYK" else planes

    exif = Image.Exif()
    with suppress(SyntaxError, struct.error):
        exif.load(resources.get(_EXIF, b""))
    image = ArrayImage("PSD", mode, (width, height), read_planes, white=white, exif=exif, has_more_frames=has_layers)
    image.info.update(icc_profile=resources.get(_ICC_PROFILE), xmp=resources.get(_XMP), bit_depth=bits)
    return image


def _read_resources(file: IO[bytes]) -> dict[int, bytes]:
    """Return the wanted resources by their numbers, and leave the file at the end of them all."""
    end = int.from_bytes(file.read(4)) + file.tell()
    resources = {}
    for _ in range(_MAX_RESOURCES):
        if file.tell() >= end:
            break
        number, name_length = struct.unpack(">4xHB", file.read(7))
        file.seek(name_length | 1, io.SEEK_CUR)  # names and contents are padded to even lengths
        length = int.from_bytes(file.read(4))
        following = file.tell() + length + length % 2
        if number in (_ICC_PROFILE, _VERSION_INFO, _EXIF, _XMP):
            resources[number] = file.read(length)
        file.seek(following)
    file.seek(end)
    return resources


def _read_channels(
    file: IO[bytes], stored: int, wanted: int, height: int, row_bytes: int, is_large_format: bool
) -> list[bytes]:
    """Return the bytes of the first channels."""
    from imagecodecs import packbits_decode

    compression = int.from_bytes(file.read(2))
    if compression == _RAW:
        return [file.read(height * row_bytes) for _ in range(wanted)]
    if compression != _PACKBITS:
        raise PictureError("its merged picture is compressed in a way that is not read")
    length_type = np.dtype(">u4" if is_large_format else ">u2")
    row_lengths = np.frombuffer(file.read(wanted * height * length_type.itemsize), length_type).reshape(wanted, height)
    file.seek((stored - wanted) * height * length_type.itemsize, io.SEEK_CUR)
    most = 2 * height * row_bytes  # which no packing exceeds
    return [packbits_decode(file.read(min(int(rows.sum()), most)), out=height * row_bytes) for rows in row_lengths]
