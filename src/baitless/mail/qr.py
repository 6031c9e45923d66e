"""Decoding QR codes. Needs the "attachments" extra."""

import io
import warnings
from collections.abc import Callable

import zxingcpp
from PIL import Image

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_SMALLEST_CODE_PX = 21
_AMPLE_SIDE_PX = 1_000


def codes_in_file(data: bytes, may_decode: Callable[[int], bool]) -> list[str] | None:
    """The texts of the codes in an image file, or None if it is damaged. `may_decode` is asked with its pixel count."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            image.draft("L", (_AMPLE_SIDE_PX, _AMPLE_SIDE_PX))  # A photograph is decoded at a lower scale.
            if min(image.size) >= _SMALLEST_CODE_PX and may_decode(image.width * image.height):
                return decode_codes(image)
    except Image.DecompressionBombError:
        may_decode(2**62)
    except Exception:  # Pillow's decoders have many exceptions for damaged input.
        return None
    return []


def decode_codes(image: Image.Image) -> list[str]:
    if image.has_transparency_data:  # Transparent pixels are often stored as black, and shown as the white page.
        image = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        grey = Image.new("L", image.size, 255)
        grey.paste(image.convert("L"), mask=image.getchannel("A"))
    else:
        grey = image.convert("L")
    if min(grey.size) > 3 * _AMPLE_SIDE_PX:
        grey = grey.reduce(2)
    elif max(grey.size) < 100:  # One pixel to a module, stretched by the page.
        grey = grey.resize((4 * grey.width, 4 * grey.height), Image.Resampling.NEAREST)
    return [
        code.text
        for code in zxingcpp.read_barcodes(grey, formats=zxingcpp.BarcodeFormats(zxingcpp.BarcodeFormat.QRCode))
    ]
