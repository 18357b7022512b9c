"""What a picture's file says of it, in EXIF and XMP: when, with what and where it was taken, and what it shows."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from lookalike.errors import PictureError
from lookalike.images.values import date_fact, place_facts
from lookalike.images.xmp import read_xmp


def read_facts(exif: Image.Exif, xmp: object = None) -> dict[str, Any]:
    """Return those of `taken`, `camera`, `latitude`, `longitude` and `description` that it has. EXIF outranks XMP."""
    facts = _embedded_xmp(xmp or _tag(exif, Base.XMLPacket))
    if taken := camera_time(exif):
        facts["taken"] = taken
    readers: tuple[Callable[[Image.Exif], dict[str, Any]], ...] = (_camera, _place)
    for reader in readers:
        with suppress(Exception):  # tags are often absent or malformed, and the picture is good without them
            facts |= reader(exif)
    return facts


def camera_time(exif: Image.Exif) -> str | None:
    """Return when the picture was taken by its EXIF alone, to the second, in ISO 8601."""
    # The plain DateTime tag is left aside: it tells when the file was last edited.
    return date_fact(_tag(exif, Base.DateTimeOriginal), _tag(exif, Base.DateTimeDigitized)).get("taken")


def _tag(exif: Image.Exif, tag: int) -> object:
    """Return a tag's value from the EXIF directory, else from the main one, or None if neither can be read."""
    with suppress(Exception):
        return exif.get_ifd(IFD.Exif)[tag]
    with suppress(Exception):
        return exif[tag]
    return None


def _embedded_xmp(packet: object) -> dict[str, Any]:
    if isinstance(packet, str):
        packet = packet.encode(errors="replace")
    with suppress(PictureError):
        return read_xmp(packet) if isinstance(packet, bytes) else {}
    return {}


def _camera(exif: Image.Exif) -> dict[str, Any]:
    make, model = (exif.get(tag, "").partition("\0")[0].strip() for tag in (Base.Make, Base.Model))
    brand = make.partition(" ")[0].lower()
    name = model if model.lower().startswith(brand) else f"{make} {model}".strip()
    return {"camera": name} if name else {}


def _place(exif: Image.Exif) -> dict[str, Any]:
    gps = exif.get_ifd(IFD.GPSInfo)

    def angle(tag: int, hemisphere_tag: int, negative_hemisphere: str) -> float:
        degrees = sum(float(part) / 60**place for place, part in enumerate(gps[tag]))
        is_negative = gps[hemisphere_tag].upper().startswith(negative_hemisphere)
        return -degrees if is_negative else degrees

    latitude = angle(GPS.GPSLatitude, GPS.GPSLatitudeRef, "S")
    longitude = angle(GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    return place_facts(latitude, longitude)
