"""Read a picture's date, place and description from XMP, which is XML that anyone may have written."""

import re
from contextlib import suppress
from typing import Any
from xml.parsers import expat

from lookalike.errors import PictureError
from lookalike.images.values import date_fact, description_fact, place_facts

MAX_XMP_BYTES = 16 * 1024**2  # Lightroom keeps its masks there too

_PREFIXES = {
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#": "rdf",
    "http://ns.adobe.com/exif/1.0/": "exif",
    "http://ns.adobe.com/photoshop/1.0/": "photoshop",
    "http://ns.adobe.com/xap/1.0/": "xmp",
    "http://purl.org/dc/elements/1.1/": "dc",
}
_DATES = ("exif:DateTimeOriginal", "photoshop:DateCreated", "exif:DateTimeDigitized", "xmp:CreateDate")
_WANTED = frozenset([*_DATES, "exif:GPSLatitude", "exif:GPSLongitude", "dc:description"])
_TO_A_SUBJECT = ["rdf:RDF", "rdf:Description"]
_MAX_DEPTH = 100
_ANGLE = re.compile(r"(-?[\d.]{1,30}(?:,[\d.]{1,30}){0,2}) ?([NSEW]?)", re.IGNORECASE)


def read_xmp(packet: bytes) -> dict[str, Any]:
    """Return those of `taken`, `latitude`, `longitude` and `description` that it has, or raise PictureError."""
    if len(packet) > MAX_XMP_BYTES:
        raise PictureError(f"over the limit of {MAX_XMP_BYTES // 1024**2} MB")
    properties = _PropertyReader().read(packet)
    facts = date_fact(*map(properties.get, _DATES)) | description_fact(properties.get("dc:description"))
    with suppress(KeyError, ValueError):
        facts |= place_facts(_degrees(properties["exif:GPSLatitude"]), _degrees(properties["exif:GPSLongitude"]))
    return facts


def _degrees(text: str) -> float:
    """Read `51,30.5N`, `51,30,30N` or `-0.125`."""
    match = _ANGLE.fullmatch(text)
    if not match:
        raise ValueError(text)
    degrees = sum(float(part) / 60**place for place, part in enumerate(match[1].split(",")))
    return -degrees if match[2].upper() in ("S", "W") else degrees


class _PropertyReader:
    """Collects the picture's own properties, and not those of the documents that it was made from."""

    def __init__(self) -> None:
        self._properties: dict[str, str] = {}
        self._prefixes: dict[str, str] = {}  # the file's own, to the usual ones
        self._open: list[str] = []  # elements, from `rdf:RDF` inwards
        self._text: list[str] = []
        self._is_default_language = False
        self._is_complete = False

    def read(self, packet: bytes) -> dict[str, str]:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartDoctypeDeclHandler = self._refuse_doctype
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text.append
        try:
            parser.Parse(packet, True)
        except (expat.ExpatError, ValueError, LookupError) as error:  # the last two are for unknown encodings
            if not self._is_complete:  # many programs pad a packet with zeros
                raise PictureError(f"not XMP: {error}") from None
        return self._properties

    def _refuse_doctype(self, *_: object) -> None:
        raise PictureError("not XMP: it has a DOCTYPE")  # where entities would be declared

    def _start(self, element: str, attributes: dict[str, str]) -> None:
        for name, value in attributes.items():
            if name.startswith("xmlns:"):
                self._prefixes[name.removeprefix("xmlns:")] = _PREFIXES.get(value, "other")
        element = self._usual_name(element)
        if self._open or element == "rdf:RDF":
            self._open.append(element)
        if len(self._open) > _MAX_DEPTH:
            raise PictureError("not XMP: it is nested too deeply")
        if self._open == _TO_A_SUBJECT:
            for name, value in attributes.items():
                self._keep(self._usual_name(name), value)
        self._text.clear()
        self._is_default_language = attributes.get("xml:lang") == "x-default"

    def _end(self, _: str) -> None:
        if len(self._open) > 2 and self._open[:2] == _TO_A_SUBJECT:
            self._keep(self._open[2], "".join(self._text), replace=self._is_default_language)
        self._text.clear()
        if self._open:
            self._open.pop()
            self._is_complete = not self._open

    def _keep(self, name: str, text: str, *, replace: bool = False) -> None:
        if name in _WANTED and text.strip() and (replace or name not in self._properties):
            self._properties[name] = text.strip()

    def _usual_name(self, name: str) -> str:
        prefix, _, local_name = name.partition(":")
        return f"{self._prefixes.get(prefix, prefix)}:{local_name}"
