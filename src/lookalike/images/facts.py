"""What a photo's EXIF says: when, with what and where it was taken."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base


def read_facts(exif: Image.Exif) -> dict[str, Any]:
    """Return those of `taken`, `camera`, `latitude` and `longitude` that the EXIF has."""
    facts: dict[str, Any] = {}
    readers: tuple[Callable[[Image.Exif], dict[str, Any]], ...] = (_taken, _camera, _place)
    for reader in readers:
        with suppress(Exception):  # tags are often absent or malformed, and the picture is good without them
            facts |= reader(exif)
    return facts


def _taken(exif: Image.Exif) -> dict[str, Any]:
    # The plain DateTime tag is left aside: it tells when the file was last edited.
    tags = {**exif, **exif.get_ifd(IFD.Exif)}
    text = tags.get(Base.DateTimeOriginal) or tags[Base.DateTimeDigitized]
    if text[4] == ":":  # EXIF's own form, 2019:07:14 18:30:05
        text = text.replace(":", "-", 2)
    return {"taken": datetime.fromisoformat(text[:19]).isoformat()}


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
        return round(-degrees if is_negative else degrees, 6)

    latitude = angle(GPS.GPSLatitude, GPS.GPSLatitudeRef, "S")
    longitude = angle(GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    has_fix = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return {"latitude": latitude, "longitude": longitude} if has_fix else {}
