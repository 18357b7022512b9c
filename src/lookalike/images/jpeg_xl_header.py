"""Read the header of a JPEG XL codestream, by ISO/IEC 18181-1. imagecodecs tells nothing before it decodes."""

from dataclasses import dataclass

from lookalike.images import colour_tags
from lookalike.images.colour_tags import Chromaticity

MAX_HEADER_BYTES = 4096

# A number is stored in one of four ways, each an offset and a count of bits.
_SIDE = ((1, 9), (1, 13), (1, 18), (1, 30))
_ENUM = ((0, 0), (1, 0), (2, 4), (18, 6))
_COORDINATE = ((0, 19), (2**19, 19), (2**20, 20), (2**21, 21))

_ASPECT_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_ALPHA, _SPOT_COLOUR, _COLOUR_FILTER = 0, 2, 5  # kinds of extra channel
_RGB, _GREY, _XYB = 0, 1, 2
_CUSTOM = 2
_WHITES = {10: (1 / 3, 1 / 3), 11: colour_tags.DCI_WHITE}


@dataclass
class Header:
    """What is known of a picture before it is decoded."""

    size: tuple[int, int]  # before it is turned upright
    orientation: int = 1
    is_animated: bool = False
    bits: int = 8
    is_float: bool = False
    channels: int = 3
    has_alpha: bool = False  # as its first extra channel
    is_grey: bool = False
    profile: bytes | None = None  # of the samples that libjxl gives


class _Bits:
    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def read(self, count: int = 1) -> int:
        value = self._rest & ((1 << count) - 1)
        self._rest >>= count
        return value

    def number(self, *ways: tuple[int, int]) -> int:
        offset, count = ways[self.read(2)]
        return offset + self.read(count)


def read_header(data: bytes) -> Header:
    """Read the bytes that follow a codestream's signature."""
    bits = _Bits(data)
    header = Header(_size(bits))
    if bits.read():  # all else has its default
        return header
    if bits.read():
        _read_extra_fields(bits, header)
    header.is_float, header.bits = _depth(bits)
    bits.read()
    extra_channels = [_extra_channel(bits) for _ in range(bits.number((0, 0), (1, 0), (2, 4), (1, 12)))]
    header.channels += len(extra_channels)
    header.has_alpha = extra_channels[:1] == [_ALPHA]
    _read_colours(bits, header)
    return header


def _size(bits: _Bits) -> tuple[int, int]:
    is_small = bits.read()

    def side() -> int:
        return 8 * (bits.read(5) + 1) if is_small else bits.number(*_SIDE)

    height = side()
    ratio = _ASPECT_RATIOS.get(bits.read(3))
    return height * ratio[0] // ratio[1] if ratio else side(), height


def _read_extra_fields(bits: _Bits, header: Header) -> None:
    header.orientation = bits.read(3) + 1
    if bits.read():  # a size to show it at
        _size(bits)
    if bits.read():  # a preview's size
        ways = ((16, 0), (32, 0), (1, 5), (33, 9)) if bits.read() else ((1, 6), (65, 8), (321, 10), (1345, 12))
        bits.number(*ways)
        if not bits.read(3):
            bits.number(*ways)
    header.is_animated = bool(bits.read())
    if header.is_animated:  # the ticks in a second, the loops, and whether there are time codes
        bits.number((100, 0), (1000, 0), (1, 10), (1, 30))
        bits.number((1, 0), (1001, 0), (1, 8), (1, 10))
        bits.number((0, 0), (0, 3), (0, 16), (0, 32))
        bits.read()


def _depth(bits: _Bits) -> tuple[bool, int]:
    """Return whether samples are floating point, and their bits."""
    if not bits.read():
        return False, bits.number((8, 0), (10, 0), (12, 0), (1, 6))
    count = bits.number((32, 0), (16, 0), (24, 0), (1, 6))
    bits.read(4)
    return True, count


def _extra_channel(bits: _Bits) -> int:
    """Return the channel's kind."""
    if bits.read():
        return _ALPHA
    kind = bits.number(*_ENUM)
    _depth(bits)
    bits.number((0, 0), (3, 0), (4, 0), (1, 3))  # its scale
    bits.read(8 * bits.number((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
    if kind == _COLOUR_FILTER:
        bits.number((1, 0), (0, 2), (3, 4), (19, 8))
    bits.read({_ALPHA: 1, _SPOT_COLOUR: 64}.get(kind, 0))
    return kind


def _read_colours(bits: _Bits, header: Header) -> None:
    is_lossy = bits.read()
    if bits.read():  # sRGB
        return
    has_icc_profile = bits.read()
    space = bits.number(*_ENUM)
    header.is_grey = space == _GREY
    if has_icc_profile or space == _XYB:  # libjxl then gives a lossy picture in linear sRGB
        header.profile = colour_tags.tag_profile(1, colour_tags.LINEAR) if is_lossy else None
        return

    code = bits.number(*_ENUM)
    white = _chromaticity(bits) if code == _CUSTOM else _WHITES.get(code, colour_tags.D65)
    code = bits.number(*_ENUM) if space == _RGB else 1
    primaries = colour_tags.GAMUTS.get(code, colour_tags.SRGB_GAMUT)[:3]
    if code == _CUSTOM:
        primaries = tuple(_chromaticity(bits) for _ in range(3))
    gamma = 10**7 / bits.read(24) if bits.read() else None
    header.profile = colour_tags.build_profile((*primaries, white), 0 if gamma else bits.number(*_ENUM), gamma)


def _chromaticity(bits: _Bits) -> Chromaticity:
    x, y = (bits.number(*_COORDINATE) for _ in range(2))
    return _signed(x) / 10**6, _signed(y) / 10**6


def _signed(packed: int) -> int:
    return -(packed + 1) // 2 if packed % 2 else packed // 2
