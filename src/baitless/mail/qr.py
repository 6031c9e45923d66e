"""Links in QR codes. Needs the "attachments" extra."""

import io
import warnings

import zxingcpp
from PIL import Image

from baitless.mail import limits
from baitless.mail.draft import Draft

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP", "TIFF")
_SMALLEST_CODE_PX = 21
_LONGEST_SIDE_PX = 2_000


def read_picture(data: bytes, draft: Draft) -> None:
    """Add the links of the QR codes in an image file."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            image.draft(
                "L", (_LONGEST_SIDE_PX // 2, _LONGEST_SIDE_PX // 2)
            )  # A photograph is decoded at a lower scale.
            if min(image.size) >= _SMALLEST_CODE_PX and may_search(image.width * image.height, draft):
                search_image(image, draft)
    except Image.DecompressionBombError:
        may_search(limits.MAX_PIXELS + 1, draft)
    except Exception:  # Pillow's decoders have many exceptions for damaged input.
        draft.note("a picture is damaged, and was not searched for QR codes")


def may_search(pixels: int, draft: Draft) -> bool:
    """Take one picture of this size from the budget."""
    if draft.budget.images <= 0 or pixels > draft.budget.pixels:
        draft.unread(
            f"pictures past the limit of {limits.MAX_IMAGES} pictures or {limits.MAX_PIXELS:,} pixels "
            "were not searched for QR codes"
        )
        return False
    draft.budget.images -= 1
    draft.budget.pixels -= pixels
    return True


def search_image(image: Image.Image, draft: Draft) -> None:
    if image.has_transparency_data:  # Transparent pixels are often stored as black, and shown as the white page.
        image = image.convert("RGBA")
        grey = Image.new("L", image.size, 255)
        grey.paste(image.convert("L"), mask=image.getchannel("A"))
    else:
        grey = image.convert("L")
    if max(grey.size) > 2 * _LONGEST_SIDE_PX and min(grey.size) > _LONGEST_SIDE_PX:
        grey = grey.reduce(2)
    elif max(grey.size) < 100:  # One pixel to a module, stretched by the page.
        grey = grey.resize((4 * grey.width, 4 * grey.height), Image.Resampling.NEAREST)
    for code in zxingcpp.read_barcodes(grey, formats=zxingcpp.BarcodeFormat.QRCode):
        if len(code.text.split()) == 1 and "://" not in code.text:
            draft.add_link(code.text, origin="qr")
        else:
            draft.add_links_in(code.text, "qr")
