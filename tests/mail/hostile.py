"""Messages built to exhaust a reader. The tests check what is read; benchmarks/reading_limits.py times them."""

import gzip
import io
import zipfile
from collections.abc import Callable

from mail.building import HEADERS, file_part, mail, multipart, part, tnef, tnef_properties

_PROPERTIES = ("width", "height", "max-width", "max-height", "min-width", "top", *(f"--v{n}" for n in range(190)))


def page(source: str) -> bytes:
    return mail(source, "text/html; charset=utf-8")


def nested_parts(depth: int) -> bytes:
    openings = (
        b'Content-Type: multipart/mixed; boundary="b%dx"\n\n--b%dx\n' % (level, level) for level in range(depth)
    )
    return HEADERS + b"".join(openings) + part("Deep")


def zip_bomb() -> bytes:
    with (
        zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("a.html", "w") as file,
    ):
        for _ in range(120):
            file.write(bytes(1 << 20))
    return multipart(file_part("a.zip", buffer.getvalue()))


def rtf_bomb() -> bytes:
    compressed = bytes(8) + b"LZFu" + bytes(4) + (b"\xff" + b"\x00\x0e" * 8) * 500_000
    return multipart(file_part("winmail.dat", tnef((1, 0x9003, tnef_properties((0x102, 0x1009, compressed))))))


# Each with a piece of the note that it must earn, or "" if it is read in full.
HOSTILE: dict[str, tuple[Callable[[], bytes], str]] = {
    "25 MB attachment": (lambda: multipart(part("Hi"), file_part("a.bin", bytes(25_000_000))), ""),
    "2,000 parts": (lambda: multipart(*[part("Hi")] * 2000), "parts past the limit"),
    "1,000-deep parts": (lambda: nested_parts(1000), "nested deeper"),
    "1,000-deep messages": (lambda: (HEADERS + b"Content-Type: message/rfc822\n\n") * 1000, "not read in full"),
    "10,000 recipients": (
        lambda: mail(
            "Hi", headers=HEADERS + b"Cc: " + b",\n ".join(b"r%d@example.com" % n for n in range(10_000)) + b"\n"
        ),
        "",
    ),
    "80,000 unclosed div": (lambda: page("<div>" * 80_000 + "Hi"), ""),
    "distinct unclosed font": (lambda: page("".join(f"<p><font size={n}>x" for n in range(8000))), ""),
    "100,000 attributes": (lambda: page("<p " + " ".join(f"a{n}" for n in range(100_000)) + ">Hi"), ""),
    "a million tags": (lambda: page("<b>x" * 1_000_000), "tags and texts"),
    "6 MB of HTML": (lambda: page("<p>" + "word " * 1_200_000), "HTML past the limit"),
    "costly selectors": (
        lambda: page("<style>i div div div div div{color:red}</style><i></i>" + "<div>" * 2000),
        "styles are too complex",
    ),
    "50,000 inline pictures": (
        lambda: page("".join(f'<img src="data:image/gif;base64,R0lGODlh{n}">' for n in range(50_000))),
        "parts past the limit",
    ),
    "50,000 different styles": (
        lambda: page("".join(f'<p style="color:#{n:06x};position:absolute">x' for n in range(50_000))),
        "styles are too complex",
    ),
    "long variables": (
        lambda: page(
            f"<style>p{{--a:{'x' * 300};{''.join(name + ':' + 'var(--a)' * 4 + ';' for name in _PROPERTIES)}}}</style>"
            + "".join(f'<p style="left:{n}px">x' for n in range(15_000))
        ),
        "styles are too complex",
    ),
    "100,000 links": (lambda: mail(" ".join(f"http://{n}.example" for n in range(100_000))), "links past the limit"),
    "a million headers": (lambda: mail("Hi", headers=HEADERS + b"X-A: b\n" * 1_000_000), "headers past the limit"),
    "long sender": (lambda: mail("Hi", headers=b"From: " + b'"(<' * 100_000 + b"\n"), "From header was cut"),
    "long parameters": (lambda: multipart(*[part("Hi", "a/b" + ";a=" * 5000)] * 999), "headers past the limit"),
    "400 long senders": (
        lambda: multipart(*[part(mail("Hi", headers=b"From: " + b"<a>" * 5000 + b"\n"), "message/rfc822")] * 400),
        "not read in full",
    ),
    "zip bomb": (zip_bomb, "unpacks past the limit"),
    "packed SVG bomb": (
        lambda: multipart(*[file_part("a.svgz", gzip.compress(b" " * 10_000_000))] * 500),
        "HTML past the limit",
    ),
    "RTF bomb": (rtf_bomb, "RTF past the limit"),
}
