"""Camera RAW files, read by the preview that the camera embeds."""

import io
import struct
from contextlib import suppress
from typing import IO

from PIL import Image
from PIL.ExifTags import Base

from lookalike.errors import PictureError
from lookalike.images.facts import camera_time
from lookalike.images.formats import RAW_ADVICE

ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # LibRaw's code to EXIF's
_UNKNOWN_TIME = "1970:01:02"  # LibRaw's zero is earlier than this in any time zone


def open_preview(file: IO[bytes]) -> tuple[Image.Image, Image.Exif]:
    """Return the preview, not yet decoded, and the shot's EXIF. A file with no preview is developed at half size."""
    try:
        import rawpy
    except ImportError:
        raise PictureError(RAW_ADVICE) from None

    image: Image.Image
    try:
        with rawpy.imread(file) as raw:
            flip = raw.sizes.flip
            try:
                preview = raw.extract_thumb().data
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                preview = raw.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    except rawpy.LibRawError:
        raise PictureError("not a RAW file that LibRaw can read") from None
    if isinstance(preview, bytes):
        image = Image.open(io.BytesIO(preview), formats=["JPEG"])
    else:
        image = Image.fromarray(preview)

    exif = _shot_exif(file, image.getexif())
    exif[Base.Orientation] = ORIENTATION_OF_FLIP.get(flip, 1)
    return image, exif


def _shot_exif(file: IO[bytes], of_preview: Image.Exif) -> Image.Exif:
    """Return the file's own EXIF if it is a TIFF inside, as most RAW formats are, and else that of its preview."""
    with suppress(SyntaxError, struct.error):
        file.seek(0)
        own = Image.Exif()
        own.load_from_fp(file)
        if camera_time(own) or (Base.Model in own and Base.Model not in of_preview):
            return own
    # LibRaw gives a preview that has no EXIF some of its own making, with the shot's time as the time of the last edit.
    is_from_libraw = str(of_preview.get(Base.Software)).startswith("dcraw")
    if is_from_libraw and str(of_preview.get(Base.DateTime, "")) > _UNKNOWN_TIME:
        of_preview[Base.DateTimeOriginal] = of_preview[Base.DateTime]
    return of_preview
