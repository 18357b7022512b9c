"""Read what a picture's file holds besides the pixels that are compared: frames, depth, a video, the camera's tags."""

import mmap
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import IFD, Base

from lookalike.images.decoding import open_file, open_image, picture_errors
from lookalike.images.facts import camera_time
from lookalike.images.formats import RAW_EXTENSIONS, extension
from lookalike.images.raw import open_preview
from lookalike.sources.tars import is_url_or_member

# What a file may hold that another with the same look lacks, in the words that users read.
RAW_DATA = "RAW data"
VIDEO = "a video"
LAYERS = "layers"
DEPTH = "more than 8 bits a channel"
TRANSPARENCY = "transparency"
AUXILIARY = "an HDR or depth map"
UNREAD = "content that cannot be read now"
NEVER_COMPARED = (RAW_DATA, VIDEO, LAYERS, UNREAD)  # so two files that both have one may still differ in it

_LOSSY_FORMATS = ("JPEG", "HEIF", "AVIF", "WEBP", "JXL")
_EXPOSURE_TAGS = (Base.ExposureTime, Base.FNumber, Base.ISOSpeedRatings, Base.ExposureBiasValue)
_NOTE_TAGS = (Base.ImageDescription, Base.XPTitle, Base.XPComment, Base.XPKeywords, Base.Rating)
_IPTC_NOTES = ((2, 5), (2, 25), (2, 120))  # title, keywords and caption
_COMMENT_NAMES = ("comment", "Comment", "Title", "Description")  # of JPEG and GIF, and of PNG's text chunks
_ENCODER_COMMENT = re.compile(r"CREATOR: |Lavc\d|Created with GIMP$|(Compressed|Optimized|File written) by ")
_PHOTOSHOP_LAYERS = 37724  # a TIFF tag
_EMBEDDED_VIDEO = re.compile(rb"ftyp(mp4[12]|iso[m2-6]|qt  |avc1)")
_XMP_SEQUENCE = re.compile(rb':(ImageNumber|SequenceNumber|BurstID|BurstPrimary)(?:="|>)([^"<]+)')
_XMP_LISTS = re.compile(rb"<dc:(?:subject|title|description)>(.{0,20000}?)</dc:", re.DOTALL)
_XMP_VALUES = re.compile(rb'(?:xmp:Rating|xmp:Label|mwg-rs:Name)(?:="|>)([^"<]+)')


@dataclass(frozen=True)
class Traits:
    """What one file says of itself. All is empty for a picture that is not on a disk."""

    format: str = ""  # as Pillow names it, or RAW
    size: tuple[int, int] = (0, 0)  # as stored; of a RAW file, its preview's
    orientation: int = 1
    frames: int = 1
    has_palette: bool = False
    is_lossy: bool = False
    steps: tuple[int, ...] = ()  # a JPEG's quantisation table for luma
    holds: frozenset[str] = frozenset()
    notes: frozenset[str] = frozenset()  # captions, keywords, names and ratings
    taken: str | None = None  # by the camera's clock
    subsecond: float | None = None
    exposure: dict[int, float] = field(default_factory=dict)
    sequence: dict[str, Any] = field(default_factory=dict)  # tags that count a burst's shots
    maker_note: bytes | None = None  # where most cameras count them


def read_traits(path: str) -> Traits:
    """Return a file's traits, which for most files takes only the header. Raises PictureError."""
    if is_url_or_member(path):
        return Traits()
    with open_file(path) as file, picture_errors():
        if extension(path) in RAW_EXTENSIONS:
            preview, exif = open_preview(file)
            return Traits("RAW", preview.size, holds=frozenset([RAW_DATA]), **_shot_tags(exif, b""))
        is_lossless_webp = file.read(16)[12:] == b"VP8L"
        file.seek(0)
        image = open_image(file)
        name = "JPEG" if image.format == "MPO" else image.format or ""
        exif = _exif_of(image)
        xmp = image.info.get("xmp") or b""
        xmp = xmp.encode() if isinstance(xmp, str) else xmp
        return Traits(
            format=name,
            size=image.size,
            orientation=exif.get(Base.Orientation, 1),
            has_palette=image.mode == "P",
            is_lossy=name in _LOSSY_FORMATS and not is_lossless_webp,
            steps=tuple(getattr(image, "quantization", {}).get(0, ())),
            notes=frozenset(filter(None, map(_as_text, _notes(image, exif, xmp)))) - {"0"},
            holds=frozenset(_holdings(image, file, xmp)),
            **_shot_tags(exif, xmp),
            frames=sum(1 for _ in frames_of(image)) if name == "TIFF" else _frame_count(image),
        )


def frames_of(image: Image.Image) -> Iterator[Image.Image]:
    """Seek each page or frame in turn. A TIFF's previews are passed over."""
    for number in range(_frame_count(image)):
        if number:
            image.seek(number)
        is_preview = getattr(image, "tag_v2", {}).get(Base.NewSubfileType, 0) & 1
        if not (number and is_preview):
            yield image


def _frame_count(image: Image.Image) -> int:
    """Pillow also calls a PSD's layers frames, and a JPEG's previews and maps."""
    return 1 if image.format in ("MPO", "PSD") else getattr(image, "n_frames", 1)


def _exif_of(image: Image.Image) -> Image.Exif:
    with suppress(Exception):  # tags are often malformed
        exif = Image.Image.getexif(image)  # a PNG's own method would decode the picture
        exif.get(Base.Orientation)
        return exif
    return Image.Exif()


def _holdings(image: Image.Image, file: IO[bytes], xmp: bytes) -> Iterator[str]:
    tiff_tags = getattr(image, "tag_v2", {})
    if (image.format == "PSD" and getattr(image, "n_frames", 1) > 1) or _PHOTOSHOP_LAYERS in tiff_tags:
        yield LAYERS
    bits = max(image.info.get("bit_depth", 8), *tiff_tags.get(Base.BitsPerSample, (8,)))
    is_deep_png = image.format == "PNG" and any(";16" in str(tile.args) for tile in getattr(image, "tile", ()))
    if bits > 8 or is_deep_png or image.mode.startswith(("I", "F")):
        yield DEPTH
    if image.format == "MPO" or image.info.get("depth_images") or image.info.get("aux") or b"GDepth:" in xmp:
        yield AUXILIARY
    if image.format in ("JPEG", "MPO", "HEIF", "AVIF") and _has_video(file):
        yield VIDEO
    if image.has_transparency_data and image.convert("RGBA").getchannel("A").getextrema() != (255, 255):
        yield TRANSPARENCY


def _has_video(file: IO[bytes]) -> bool:
    """Look for a motion photo's video itself, since an export may keep the tags that tell of one."""
    size = os.fstat(file.fileno()).st_size
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        is_plain_jpeg = content[-2:] == b"\xff\xd9" and b"Motion" not in content[:200_000]
        return not is_plain_jpeg and _EMBEDDED_VIDEO.search(content, 16) is not None


def _shot_tags(exif: Image.Exif, xmp: bytes) -> dict[str, Any]:
    tags: dict[int, Any] = {}
    with suppress(Exception):
        tags = {**exif, **exif.get_ifd(IFD.Exif)}
    exposure = {}
    for tag in _EXPOSURE_TAGS:
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            exposure[tag] = float(tags[tag])
    sequence: dict[str, Any] = {name.decode(): value.strip() for name, value in _XMP_SEQUENCE.findall(xmp)}
    if Base.ImageNumber in tags:
        sequence["EXIF"] = tags[Base.ImageNumber]
    digits = _as_text(tags.get(Base.SubsecTimeOriginal) or tags.get(Base.SubsecTimeDigitized) or "")
    subsecond = float(f"0.{digits}") if digits.isascii() and digits.isdigit() else None
    time = {"taken": camera_time(exif), "subsecond": subsecond}
    return time | {"exposure": exposure, "sequence": sequence, "maker_note": tags.get(Base.MakerNote)}


def _notes(image: Image.Image, exif: Image.Exif, xmp: bytes) -> list[Any]:
    notes: list[Any] = _XMP_VALUES.findall(xmp)
    for listed in _XMP_LISTS.findall(xmp):
        notes += re.findall(rb">([^<>]+)</rdf:li>", listed)
    comments = (_as_text(image.info.get(name, "")) for name in _COMMENT_NAMES)
    notes += [comment for comment in comments if not _ENCODER_COMMENT.match(comment)]
    with suppress(Exception):
        notes += [exif[tag] for tag in _NOTE_TAGS if tag in exif]
        notes.append(exif.get_ifd(IFD.Exif).get(Base.UserComment, b"")[8:])  # after the name of its encoding
        iptc = IptcImagePlugin.getiptcinfo(image) or {}  # type: ignore[arg-type]
        for value in filter(None, map(iptc.get, _IPTC_NOTES)):
            notes += value if isinstance(value, list) else [value]
    return notes


def _as_text(value: Any) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.replace("\0", "").strip()
