"""Tells a logo or signature from a scan, for `text`. A scan may correct the note beside it, and so holds its links."""

from io import BytesIO

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF")
_NARROWEST_PAGE = 590  # pixels: A4 at 72 to the inch, below which print cannot be read
_BANNER_SHAPE = 3  # width to height


def is_logo_or_signature(data: bytes) -> bool:
    """Whether it is one picture, too small or too flat to be a page. Only its header is read."""
    from PIL import Image

    try:
        with Image.open(BytesIO(data), formats=_FORMATS) as picture:
            (width, height), has_more = picture.size, getattr(picture, "is_animated", False)
    except Exception:  # Pillow raises built-in errors of many kinds for a damaged file
        return False
    return not has_more and (min(width, height) < _NARROWEST_PAGE or width >= _BANNER_SHAPE * height)
