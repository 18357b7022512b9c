"""How large a picture may be. Each limit is checked before the memory is asked for."""

from PIL import Image

from lookalike.errors import PictureError

MAX_PIXELS = 300_000_000
MAX_CHANNELS = 8  # of the formats whose decoder unpacks them all
MAX_FILE_BYTES = 2 * 1024**3
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"

# Pillow's own limit, which is process-wide, would refuse a phone's 200 megapixels.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def check_size(width: int, height: int, channels: int = 1, bits: int = 8) -> None:
    """Raise PictureError for a picture with no pixels or too many, or with samples that would fill too large a file."""
    if width * height > MAX_PIXELS:
        raise PictureError(f"{width}x{height} is {TOO_LARGE}")
    if width * height == 0:
        raise PictureError("the picture has no pixels")
    if channels > MAX_CHANNELS:
        raise PictureError(f"over the limit of {MAX_CHANNELS} channels")
    if width * height * channels * -(-bits // 8) > MAX_FILE_BYTES:
        raise PictureError(f"over the limit of {MAX_FILE_BYTES // 1024**3} GB when it is unpacked")
