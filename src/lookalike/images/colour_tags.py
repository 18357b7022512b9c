"""Turn a colour tag into an ICC profile. PNG's cICP, HEIC, AVIF and JPEG XL name colours by ITU-T H.273's numbers."""

import functools
import struct
from collections.abc import Callable
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray

Chromaticity: TypeAlias = tuple[float, float]
Gamut: TypeAlias = tuple[Chromaticity, ...]  # red, green, blue and white
Levels: TypeAlias = NDArray[np.float64]

D65 = (0.3127, 0.329)
DCI_WHITE = (0.314, 0.351)
SRGB_GAMUT = ((0.64, 0.33), (0.3, 0.6), (0.15, 0.06), D65)
_P3 = ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))
GAMUTS: dict[int, Gamut] = {  # the others are as good as sRGB's
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046), D65),  # BT.2020
    11: (*_P3, DCI_WHITE),
    12: (*_P3, D65),  # Display P3
}

_D50 = np.array([0.9642, 1, 0.8249])  # the white that profiles are adapted to
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_HEADER_BYTES = 128
_SHOULDER = 0.7  # of white, above which HDR's highlights are squeezed
_MAX_PNG_CHUNKS = 100  # before the pixels


def _srgb_curve(signal: Levels) -> Levels:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _pq_curve(signal: Levels) -> Levels:
    power = signal ** (1 / 78.84375)
    nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    return _squeeze_highlights(nits / 203)  # BT.2408's white


def _hlg_curve(signal: Levels) -> Levels:
    light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return _squeeze_highlights(light / 0.265)  # the light of a signal of 75%, which is white


def _squeeze_highlights(light: Levels) -> Levels:
    room = 1 - _SHOULDER
    return np.where(light <= _SHOULDER, light, _SHOULDER + room * np.tanh((light - _SHOULDER) / room))


LINEAR = 8
_CURVES: dict[int, Callable[[Levels], Levels]] = {  # viewers take the others for sRGB's
    LINEAR: lambda signal: signal,
    16: _pq_curve,
    17: lambda signal: signal**2.6,
    18: _hlg_curve,
}


def tag_profile(primaries: int, transfer: int) -> bytes | None:
    """Return the profile that a tag's two numbers stand for, or None for sRGB."""
    return build_profile(GAMUTS.get(primaries, SRGB_GAMUT), transfer)


@functools.lru_cache(maxsize=16)
def build_profile(gamut: Gamut, transfer: int, gamma: float | None = None) -> bytes | None:
    """Return the profile of a gamut with a numbered transfer function, or else a gamma. It is None for sRGB."""
    if gamut == SRGB_GAMUT and transfer not in _CURVES and not gamma:
        return None
    signal = np.linspace(0, 1, 256)
    light = signal**gamma if gamma else _CURVES.get(transfer, _srgb_curve)(signal)
    curve = struct.pack(">4s4xI", b"curv", len(light)) + (light * 65535).round().astype(">u2").tobytes()
    tags = {b"wtpt": _xyz_tag(_D50)} | dict.fromkeys([b"rTRC", b"gTRC", b"bTRC"], curve)
    tags |= dict(zip([b"rXYZ", b"gXYZ", b"bXYZ"], map(_xyz_tag, _colorants(gamut).T), strict=True))

    table = struct.pack(">I", len(tags))
    end = _HEADER_BYTES + len(table) + 12 * len(tags)
    for name, content in tags.items():
        table += struct.pack(">4sII", name, end, len(content))
        end += len(content)
    header = struct.pack(">I4xI12s12x4s28x", end, 0x02100000, b"mntrRGB XYZ ", b"acsp") + _xyz_tag(_D50)[8:]
    return header.ljust(_HEADER_BYTES, b"\0") + table + b"".join(tags.values())


def png_tag(file: IO[bytes]) -> tuple[int, int] | None:
    """Return the primaries and the transfer function in a PNG's cICP chunk, if it has one."""
    position = 8
    for _ in range(_MAX_PNG_CHUNKS):
        file.seek(position)
        start = file.read(10)
        if len(start) < 10 or start[4:8] == b"IDAT":
            break
        if start[4:8] == b"cICP":
            return start[8], start[9]
        position += int.from_bytes(start[:4]) + 12  # with its length, type and checksum
    return None


def avif_tag(data: bytes) -> tuple[int, int] | None:
    """Return the primaries and the transfer function in an AVIF's first `colr` box, which is its main picture's."""
    _, found, rest = data[:65536].partition(b"colrnclx")
    return (int.from_bytes(rest[:2]), int.from_bytes(rest[2:4])) if found else None


def _colorants(gamut: Gamut) -> Levels:
    """Return the matrix from linear RGB to XYZ under D50."""
    xyz = np.array([(x, y, 1 - x - y) for x, y in gamut]).T
    primaries, white = xyz[:, :3], xyz[:, 3] / xyz[1, 3]
    to_xyz = primaries * np.linalg.solve(primaries, white)
    gains = (_BRADFORD @ _D50) / (_BRADFORD @ white)
    return np.asarray(np.linalg.solve(_BRADFORD, gains[:, None] * _BRADFORD @ to_xyz), np.float64)


def _xyz_tag(xyz: Levels) -> bytes:
    return b"XYZ \0\0\0\0" + (xyz * 65536).round().astype(">i4").tobytes()
