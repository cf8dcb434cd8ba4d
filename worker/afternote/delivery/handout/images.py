"""Makes a handout's pictures for `model` and `render`: the hospital's logo and the QR codes. Both are cached."""

import re
import subprocess
import sys
from functools import cache, lru_cache
from io import BytesIO
from pathlib import Path

from afternote.errors import PermanentError

_LOGO_PIXELS = (720, 180)  # 300 dpi at its printed size
_LONGEST_SCANNABLE = 300  # characters; a longer address gives a code too fine for a phone at this size
_DARK = re.compile(b"\0+")
_DRAW_SVG = """
import sys, typst
page = b"#set page(width: auto, height: auto, margin: 0pt); #image(bytes(sys.inputs.svg), height: 90pt)"
svg = sys.stdin.buffer.read().decode("utf-8-sig")
sys.stdout.buffer.write(typst.compile(page, format="png", sys_inputs={"svg": svg}))
"""


@cache
def read_logo(file: Path | None) -> bytes:
    """The logo as a small JPEG on white, which a PDF takes as it is, however large the file was."""
    if file is None:
        return b""
    from PIL import Image, ImageOps

    try:
        content = _svg_to_png(file.read_bytes()) if file.suffix.lower() == ".svg" else file.read_bytes()
        logo = ImageOps.exif_transpose(Image.open(BytesIO(content))).convert("RGBA")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is not a PNG, JPEG or SVG picture"
        raise PermanentError(f"cannot read hospital_logo_file: {cause}") from None
    logo.thumbnail(_LOGO_PIXELS)
    out = BytesIO()
    on_white = Image.alpha_composite(Image.new("RGBA", logo.size, "white"), logo)
    on_white.convert("RGB").save(out, "JPEG", quality=90, subsampling=0)
    return out.getvalue()


def _svg_to_png(svg: bytes) -> bytes:
    """In another process: a worker reads the logo before it forks, and Typst hangs in a child if it ran before."""
    return subprocess.run([sys.executable, "-P", "-c", _DRAW_SVG], input=svg, capture_output=True).stdout


@lru_cache(maxsize=4096)
def qr_code(url: str) -> str:
    """An SVG picture with no margin, or nothing for an address that is too long."""
    if len(url.encode()) > _LONGEST_SCANNABLE:
        return ""
    import zxingcpp

    picture = zxingcpp.create_barcode(url, zxingcpp.QRCode, ec_level="M").to_image(add_quiet_zones=False)
    size, pixels = picture.shape[0], bytes(picture)  # type: ignore[call-overload]  # it is a buffer
    rows = (pixels[start : start + size] for start in range(0, size * size, size))
    path = "".join(
        f"M{run.start()} {y}h{len(run[0])}v1H{run.start()}z"
        for y, row in enumerate(rows)
        for run in _DARK.finditer(row)
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size} {size}"><path d="{path}"/></svg>'
