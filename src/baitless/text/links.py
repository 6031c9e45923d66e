"""Sorting a message's links by how they relate to its sender."""

import re
from collections.abc import Container, Sequence
from dataclasses import dataclass
from enum import IntEnum

from baitless.mail.message import Link
from baitless.text.brands import imitated_by, owners_of
from baitless.text.domains import Domain, domain_of
from baitless.text.sender import Sender

# Pages that anyone can publish under a famous name.
_OPEN_PAGES = re.compile(
    r"//(?:docs\.google\.com/(?:forms|drawings|presentation)|(?:www\.)?google\.[a-z.]+/(?:amp|url)|"
    r"forms\.gle/|(?:www\.)?canva\.com/design|(?:www\.)?bing\.com/ck|(?:www\.)?linkedin\.com/slink)|/ipfs/"
)
# The click counters of mail providers keep their paths when a customer puts them under its own name.
_TRACKER_PATH = re.compile(r"//[^/]+/(?:(?:ls|wf|uni/ls|track|uni/wf)/click|e3t/|e2t/|ss/c/|CL0/|mk/cl/|f/a/|\?qs=)")
_INCIDENTAL = re.compile(r"/(?:listinfo|postorius/lists)/[\w.-]+/?$|^[^?#]*\.(?:png|jpe?g|gif|webp)(?:\?[^#]*)?$")


class Kind(IntEnum):
    """Where a link leads, from the most alarming to the least."""

    ADDRESS = 0
    LOOKALIKE = 1
    HOSTED = 2
    SHORTENED = 3
    FOREIGN = 4
    NAMED = 5
    """A site that the sender's name or the text names."""
    PROVIDER = 6
    OWN = 7
    FAMOUS = 8


@dataclass(frozen=True, slots=True)
class SortedLink:
    kind: Kind
    link: Link
    domain: Domain

    @property
    def site(self) -> str:
        return self.domain.site

    @property
    def is_telling(self) -> bool:
        """Whether the host's name says more than the cues do."""
        return self.kind <= Kind.NAMED


def _kind_of(link: Link, domain: Domain, sender: Sender) -> Kind:
    if domain.is_address:
        return Kind.ADDRESS
    if domain.listed_in("shorteners"):
        return Kind.SHORTENED
    is_provider = domain.listed_in("providers")
    if _OPEN_PAGES.search(link.url[:200]) or (domain.is_hosted and not is_provider):
        return Kind.HOSTED
    if sender.shares_owner_with(domain):
        return Kind.OWN
    if is_provider:
        return Kind.PROVIDER
    if owners_of(domain) or domain.is_institution or domain.is_free_mail or domain.listed_in("well-known"):
        return Kind.FAMOUS
    if imitated_by(domain):
        return Kind.LOOKALIKE
    if _TRACKER_PATH.search(link.url[:200]):
        return Kind.PROVIDER
    # A forger who borrows a brand's name chooses a domain to fit it.
    if domain.has_cheap_suffix or ((sender.owners or sender.claimed) and sender.name_fits(domain.label)):
        return Kind.FOREIGN
    return Kind.NAMED if sender.name_fits(domain.label) or sender.text_names(domain) else Kind.FOREIGN


def _is_incidental(link: Link) -> bool:
    """Whether this is a list's footer or a picture's address, written out and not put behind words."""
    return link.origin != "qr" and link.text in ("", link.url) and _INCIDENTAL.search(link.url[:400]) is not None


def classify_links(links: Sequence[Link], sender: Sender, popular_sites: Container[str] = ()) -> list[SortedLink]:
    """The web links of a message, the most alarming first. A link to one of `popular_sites` is not foreign."""
    kinds: dict[str, Kind] = {}
    found = []
    for link in links:
        if ("." not in link.host and not link.host.startswith("[")) or _is_incidental(link):
            continue
        domain = domain_of(link.host)
        start = link.url[: len(link.host) + 24] + link.host
        if start not in kinds:
            kind = _kind_of(link, domain, sender)
            kinds[start] = Kind.FAMOUS if kind is Kind.FOREIGN and domain.site in popular_sites else kind
        found.append(SortedLink(kinds[start], link, domain))
    return sorted(found, key=lambda link: link.kind)
