"""Finding links in text, and resolving each to the address that a browser would open. Nothing is requested."""

import re
from collections.abc import Iterator
from string import punctuation
from urllib.parse import quote

from ada_url import join_url, normalize_url

from baitless.mail.limits import MAX_URL_CHARACTERS
from baitless.mail.links.handlers import opened_by
from baitless.mail.links.wrappers import wrapped_target

_MAX_WRAPPERS = 10
_LONGEST_TARGET = 8 * MAX_URL_CHARACTERS
_NORMAL_URL = re.compile(r"(?:https?|ftp|file)://(?:[^/@]*@)?(?P<host>\[[^/]*\]|[^/:]*[^/:.])\.*(?::\d+)?(?P<rest>/.*)")
_DEFANGED_SCHEME = re.compile(r"h(?:xx|\*\*)p(s?)(?=\[?:)", re.I)
_DEFANGED_MARK = re.compile(r"\[(?:(://|:(?=\]//))|(?<=\S\[)(\.|(?:dot|@)(?=\]\w)))\]")
_DEFANGED_ROUND_DOT = re.compile(r"(?<=\w\w)(?:\(\.\)|\{\.\})(?=\w\w)")
_DEFANGED_HOST = re.compile(
    r"(?<![\w@./\]-])(?:[\w-]{1,63}(?:\[\.\]|\.)){0,8}[\w-]{1,63}\[\.\][a-z]{2,24}\b(?![@\[.]\S)\S*"
)
_URL_CHARACTER = r"""[^\s<>"`\u2018-\u201f«»\u3001\u3002\u3008-\u3011\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f]"""
# Searching for a literal is many times faster than for alternatives, so matches start at the "://" or "ww.".
_AFTER_SCHEME = re.compile(rf"://{_URL_CHARACTER}+")
_SCHEME_BEFORE = re.compile(r"(?:https?|ftp)\Z", re.I)
_WWW = re.compile(rf"\.(?<=[wW]{{3}}\.)(?<![A-Za-z0-9@./=-]....)[\w-]+\.\w{_URL_CHARACTER}*")
_END_OF_HOST = re.compile(r"(://(?:[^/?#@]*@)?(?:\[[\w:.]+\]|[^/?#()\[\]{}|,;'*!]*))(.?)")
_BARE_HOST = re.compile(r"(?:[\w-]+\.)+(?!(?:html?|php|aspx?|jpe?g|png|gif|pdf)\b)[a-z]{2,24}(?:[/?#:]|\Z)", re.I)
_CLOSERS = {")": "(", "]": "[", "}": "{"}


def refang(text: str) -> str:
    """Undo the `hxxp` and `[.]` with which analysts disarm addresses."""
    if "xxp" in text or "XXp" in text or "XXP" in text or "**p" in text:
        text = _DEFANGED_SCHEME.sub(lambda match: "https" if match[1] else "http", text)
    if "[" in text:
        text = _DEFANGED_MARK.sub(lambda match: match[1] or match[2].replace("dot", "."), text)
    return _DEFANGED_ROUND_DOT.sub(".", text) if "(.)" in text or "{.}" in text else text


def _parse(target: str, base: str = "") -> re.Match[str] | None:
    """`target` in the WHATWG standard's normal form, split into "host" and "rest"."""
    try:
        return _NORMAL_URL.fullmatch(join_url(base, target) if base else normalize_url(target))
    except ValueError:
        return None


def _locate(target: str, base: str = "") -> re.Match[str] | None:
    """Like `_parse`, also for the forms without a scheme that mail clients open."""
    url = _parse(target, base)
    if url is None and target.startswith(("//", "\\\\")):
        return _parse(f"https:{target}")
    return _parse(f"http://{target}") if url is None and _BARE_HOST.match(target[:300]) else url


def _unwrap(url: re.Match[str]) -> tuple[str, str]:
    host = url["host"]
    for _ in range(_MAX_WRAPPERS):
        if (inner := wrapped_target(host, url["rest"])) is None:
            break
        if (unwrapped := _locate(inner)) is None:
            host = ""
            break
        url, host = unwrapped, unwrapped["host"]
    return url[0][:MAX_URL_CHARACTERS], host[-255:]


def resolve(target: str, base: str = "") -> tuple[str, str] | None:
    """The final address and host of a link's `target`, or None if it leads nowhere (#top, nonsense).

    The host is "" for mailto: and tel:, and behind a wrapper that does not show its target. A link that starts a
    program keeps its address, and has the host of what the program opens.
    """
    # Padding must not hide a host, so the cut comes after it is dropped, and well past any real address's length.
    target = refang(target.strip().replace("\n", "").replace("\t", "").replace("\r", "")[:_LONGEST_TARGET])
    if (opened := opened_by(target)) is None:
        url = _locate(target, base)
        return _unwrap(url) if url else None
    scheme, _, rest = target.partition(":")
    url = _locate(opened) if opened else None
    address = quote(f"{scheme.lower()}:{rest}", safe=punctuation, errors="replace")
    return address[:MAX_URL_CHARACTERS], _unwrap(url)[1] if url else ""


def is_beyond_limits(target: str, resolved: tuple[str, str] | None) -> bool:
    """Whether `resolve`, which gave `resolved` for `target`, may have stopped short of the real host."""
    if len(target) > _LONGEST_TARGET:
        return not target.lstrip()[:5].lower().startswith("data:")
    if resolved is None or len(target) < 20 * _MAX_WRAPPERS or not (url := _NORMAL_URL.fullmatch(resolved[0])):
        return False
    return bool(_parse(wrapped_target(url["host"], url["rest"]) or ""))


def _without_punctuation(url: str) -> str:
    """Drop what belongs to the sentence: a full stop, or a closing bracket that the address did not open."""
    host = _END_OF_HOST.search(url)
    if host and host[2] not in "/?#":
        url = url[: host.end(1)]
    url = url[:MAX_URL_CHARACTERS].partition("](")[0]
    for _ in range(10):
        url = url.rstrip(".,;:!?'*|…")
        if url[-1:] not in _CLOSERS or url.count(url[-1]) <= url.count(_CLOSERS[url[-1]]):
            break
        url = url[:-1]
    return url


def find_urls(text: str) -> Iterator[str]:
    """The addresses that a mail client would make clickable in plain `text`, and those that an analyst disarmed."""
    disarmed = _DEFANGED_HOST.findall(text) if "[.]" in text else []
    text = refang(text)
    position = 0
    while match := _AFTER_SCHEME.search(text, position):
        position = match.end()
        if scheme := _SCHEME_BEFORE.search(text, max(0, match.start() - 5), match.start()):
            yield _without_punctuation(scheme[0] + match[0])
            if (markdown := match[0].find("](", 0, 500)) >= 0 and len(match[0]) < MAX_URL_CHARACTERS:
                position = match.start() + markdown
    for match in _WWW.finditer(text):
        yield _without_punctuation(f"http://www{match[0]}")
    for address in disarmed:
        yield _without_punctuation(f"http://{refang(address)}")
