"""A verdict as mail headers, and as SpamAssassin's points and report.

Headers carry only verdicts, numbers and reason codes. Text that may quote mail goes in the report alone, as ASCII.
"""

import re

from baitless import __version__
from baitless.verdict import Verdict

Header = tuple[str, str]

REQUIRED_POINTS = 5.0
OWN_HEADERS = ("X-Baitless-Verdict", "X-Baitless-Score", "X-Baitless-Reasons")
SPAM_HEADERS = ("X-Spam-Checker-Version", "X-Spam-Flag", "X-Spam-Level", "X-Spam-Status")

# Exim compares points with the threshold and ignores True and False, so each verdict has a band of its own.
_POINT_BANDS = {"unscanned": (0.0, 0.0), "legitimate": (0.0, 2.4), "suspicious": (2.5, 4.9), "phishing": (5.0, 10.0)}
_MAX_CODES = 12
_MAX_CODE_LENGTH = 40
_MAX_REPORT_LINE = 300

_END_OF_HEADERS = re.compile(rb"^\r?\n", re.MULTILINE)
# An mbox separator has to stay first, and a stray continuation line would otherwise extend a header of ours.
_PREAMBLE = re.compile(rb"(?:(?:\xef\xbb\xbf)?From (?![ \t]*+:)[^\n]*+\n)?(?:[ \t][^\n]*+\n)*+")
_FORGED = re.compile(
    rb"^(?:%s)[ \t]*+:[^\n]*+(?:\n[ \t][^\n]*+)*+\n?" % "|".join(OWN_HEADERS + SPAM_HEADERS).encode(),
    re.MULTILINE | re.IGNORECASE,
)


def points(verdict: Verdict) -> float:
    """The score on SpamAssassin's scale, to one decimal. Exactly the `phishing` verdicts reach REQUIRED_POINTS."""
    low, high = _POINT_BANDS[verdict.verdict]
    return round(low + (high - low) * (verdict.score or 0.0), 1)


def symbols(verdict: Verdict) -> list[str]:
    """The verdict and its reasons as SpamAssassin test names."""
    return [f"BAITLESS_{name.upper()}" for name in (verdict.verdict, *_codes(verdict))]


def own_headers(verdict: Verdict) -> list[Header]:
    values = (verdict.verdict, "" if verdict.score is None else repr(verdict.score), ", ".join(_codes(verdict)))
    return [(name, value) for name, value in zip(OWN_HEADERS, values, strict=True) if value]


def spam_headers(verdict: Verdict) -> list[Header]:
    is_phishing = verdict.verdict == "phishing"
    # rspamd finds the end of the tests by " autolearn".
    status = (
        f"{'Yes' if is_phishing else 'No'}, score={points(verdict)} required={REQUIRED_POINTS} "
        f"tests={','.join(symbols(verdict))} autolearn=disabled version={__version__}"
    )
    values = (f"baitless {__version__}", "YES" if is_phishing else "", "*" * int(points(verdict)), status)
    return [(name, value) for name, value in zip(SPAM_HEADERS, values, strict=True) if value]


def report(verdict: Verdict) -> str:
    """The verdict for people. Exim puts this in a header, so every line after the first is indented."""
    lines = [f"baitless: {verdict.verdict}" + ("" if verdict.score is None else f", score {verdict.score!r}")]
    lines += [f" * {reason.code}: {reason.text}" for reason in verdict.reasons[:_MAX_CODES]]
    lines += [f" * note: {note}" for note in verdict.notes[:_MAX_CODES]]
    return "".join(f"{ascii_line(line)}\n" for line in lines)


def ascii_line(text: str) -> str:
    """`text` as one short line of printable ASCII, with all else written as an escape."""
    escaped = re.sub(r"[^ -~]", lambda odd: ascii(odd[0])[1:-1], text[:_MAX_REPORT_LINE])
    return escaped[:_MAX_REPORT_LINE]


def tag_message(raw: bytes, verdict: Verdict) -> tuple[bytes, bytes]:
    """The header block of `raw`, through its blank line, with our headers in place of any copies; and its body."""
    blank = _END_OF_HEADERS.search(raw)
    head, blank_line, body = (raw[: blank.start()], blank[0], raw[blank.end() :]) if blank else (raw, b"", b"")
    preamble = _PREAMBLE.match(head)
    start = preamble.end() if preamble else 0
    newline = b"\r\n" if (head[start:] + blank_line).partition(b"\n")[0].endswith(b"\r") else b"\n"
    headers = spam_headers(verdict) + own_headers(verdict)
    ours = {name: f"{name}: {value}".encode() + newline for name, value in headers}
    theirs = _FORGED.sub(b"", head[start:])
    # rspamd believes the last line that has these words anywhere in it, so a subject could otherwise overrule us.
    if b"X-Spam-Status:" in theirs:
        theirs += (b"" if theirs.endswith(b"\n") else newline) + ours.pop("X-Spam-Status")
    return head[:start] + b"".join(ours.values()) + theirs + blank_line, body


def _codes(verdict: Verdict) -> list[str]:
    codes = (re.sub(r"[^A-Za-z0-9]", "_", reason.code[:_MAX_CODE_LENGTH]) for reason in verdict.reasons)
    return list(dict.fromkeys(codes))[:_MAX_CODES]
