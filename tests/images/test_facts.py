"""Dates, places and descriptions inside a picture's file."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import IFD, Base
from samples import picture

from lookalike.errors import PictureError
from lookalike.images.decoding import decode, read_picture
from lookalike.images.facts import camera_time
from lookalike.images.xmp import MAX_XMP_BYTES, read_xmp


def xmp(attributes="", elements=""):
    return f"""<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
    <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description
    xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:xap="http://ns.adobe.com/xap/1.0/"
    xmlns:ps="http://ns.adobe.com/photoshop/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/" {attributes}>{elements}
    </rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def exif_with(**tags):
    exif = Image.Exif()
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items()})
    return exif


def facts(kind, **options):
    picture(0).save(out := io.BytesIO(), kind, **options)
    return read_picture(out.getvalue()).facts


@pytest.mark.parametrize(
    "unset", ["0000:00:00 00:00:00", "    :  :     :  :  ", "", "1970:01:01 00:00:00", "2019:13:45"]
)
def test_an_unset_date_is_passed_over(unset):
    exif = exif_with(DateTimeOriginal=unset, DateTimeDigitized="2016:02:29 23:59:58")
    assert facts("JPEG", exif=exif)["taken"] == camera_time(exif) == "2016-02-29T23:59:58"
    assert camera_time(exif_with(DateTimeOriginal=unset)) is None


@pytest.mark.parametrize("kind", ["JPEG", "WEBP", "AVIF", "PNG", "TIFF"])
def test_embedded_xmp_is_read(kind):
    packet = xmp('exif:DateTimeOriginal="2011-05-06T07:08:09+02:00"')
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", packet.decode())
    options = {"PNG": {"pnginfo": chunks}, "TIFF": {"tiffinfo": {700: packet}}}.get(kind, {"xmp": packet})
    assert facts(kind, **options)["taken"] == "2011-05-06T07:08:09"


def test_exif_outranks_xmp_and_damaged_xmp_harms_nothing():
    exif = exif_with(DateTimeOriginal="2001:02:03 04:05:06")
    found = facts("JPEG", exif=exif, xmp=xmp('exif:DateTimeOriginal="2011-05-06" dc:description="A hill"'))
    assert (found["taken"], found["description"]) == ("2001-02-03T04:05:06", "A hill")
    assert facts("JPEG", exif=exif, xmp=b"<a")["taken"] == "2001-02-03T04:05:06"


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (xmp('xap:CreateDate="2020-01-01" ps:DateCreated="1964"'), {"taken": "1964-01-01"}),
        (xmp(elements="<xap:CreateDate> 2008-09-10T11:12Z </xap:CreateDate>"), {"taken": "2008-09-10T11:12:00"}),
        (
            xmp('exif:DateTimeOriginal="0000-00-00" xap:CreateDate="2008:09:10 11:12:13"'),
            {"taken": "2008-09-10T11:12:13"},
        ),
        (xmp('xap:ModifyDate="2020-01-01" xap:MetadataDate="2020-01-01"'), {}),
        (xmp(elements='<xap:Pantry><rdf:Description xap:CreateDate="2020-01-01"/></xap:Pantry>'), {}),
        (xmp('exif:GPSLatitude="33,51.6S" exif:GPSLongitude="70,30,36W"'), {"latitude": -33.86, "longitude": -70.51}),
        (xmp('exif:GPSLatitude="0,0N" exif:GPSLongitude="0,0E"'), {}),
        (xmp('exif:GPSLatitude="91,0N" exif:GPSLongitude="1..2"'), {}),
        (xmp('dc:description="OLYMPUS DIGITAL CAMERA  "'), {}),
        (xmp('dc:description="Tea"') + bytes(9), {"description": "Tea"}),
        (xmp('dc:description="Thé"').decode().encode("utf-16"), {"description": "Thé"}),
        (
            xmp(
                elements="""<dc:description><rdf:Alt><rdf:li xml:lang="de">Oma</rdf:li>
                <rdf:li xml:lang="x-default">Gran &amp;\n us</rdf:li></rdf:Alt></dc:description>"""
            ),
            {"description": "Gran & us"},
        ),
    ],
)
def test_xmp_gives_the_pictures_own_facts(packet, expected):
    assert read_xmp(packet) == expected


def test_xmp_with_entities_or_without_bounds_is_refused():
    with_entity = b'<!DOCTYPE x [<!ENTITY a "aaaa">]>' + xmp('dc:description="&a;"')
    for packet in (with_entity, xmp(elements="<a>" * 1000 + "</a>" * 1000), xmp() + b" " * MAX_XMP_BYTES, b""):
        with pytest.raises(PictureError):
            read_xmp(packet)


@pytest.mark.parametrize(
    ("tags", "taken"), [({IFD.Exif: {36867: "2014:08:09 10:11:12"}}, "2014-08-09T10:11:12"), ({}, None)]
)
@pytest.mark.parametrize("signature", [b"II*\0", b"IIRO"])  # LibRaw reads the second, Olympus's, and Pillow does not
def test_a_raw_file_has_its_date_although_its_preview_has_none(tags, taken, signature):
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    file = io.BytesIO()
    tifffile.imwrite(file, np.zeros((128, 192), np.uint16), photometric="cfa", extratags=sensor)
    picture(0, (96, 64)).save(preview := io.BytesIO(), "JPEG")
    first = TiffImagePlugin.ImageFileDirectory_v2()
    first.update({254: 1, 256: 96, 257: 64, 258: (8, 8, 8), 259: 7, 262: 6, 271: "Acme", 272: "One", 273: 0, 277: 3})
    first.update({279: preview.tell(), 330: 8, 50706: b"\1\4\0\0"} | tags)
    start = file.seek(0, io.SEEK_END)
    content = signature + start.to_bytes(4, "little") + file.getvalue()[8:] + first.tobytes(start) + preview.getvalue()
    found = decode(io.BytesIO(content), "shot.dng").facts
    assert (found["width"], found["camera"], found.get("taken")) == (96, "Acme One", taken)
