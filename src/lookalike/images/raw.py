"""Camera RAW files, read by the preview that the camera embeds."""

import io
from contextlib import suppress
from typing import IO

from PIL import Image
from PIL.ExifTags import Base

from lookalike.errors import PictureError
from lookalike.images.formats import RAW_ADVICE

ORIENTATION_OF_FLIP = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 8, 6: 6, 7: 7}  # LibRaw's code to EXIF's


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

    exif = image.getexif()
    if Base.Model not in exif:
        with suppress(SyntaxError):  # most RAW formats are TIFF inside, and keep their EXIF there
            file.seek(0)
            file_exif = Image.Exif()
            file_exif.load_from_fp(file)
            exif = file_exif
    exif[Base.Orientation] = ORIENTATION_OF_FLIP.get(flip, 1)
    return image, exif
