"""The few facts about a message that say who sent it and what it offers its reader. They hold none of its text."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from baitless.detector.cascade import Assessment
from baitless.features.brands import owners_of
from baitless.features.domains import Domain, domain_of, domain_of_address, table
from baitless.features.links import path_of
from baitless.features.lookalikes import shape
from baitless.features.normalise import bare_subject, simplify
from baitless.features.requests import Request, bank_accounts, changes_bank, own_words, request_of
from baitless.mail.links.handlers import CONTACT_SCHEMES
from baitless.mail.message import Link, Message

_SEARCHED_CHARACTERS = 20_000
_MAX_NAME_WORDS = 5
_MAX_CHARACTERS = 200
_LEAST_SUBJECT_WORDS = 3
_WORD = re.compile(r"[^\W\d_]+")
_AFTER_NAME = re.compile(r"\S*@\S*|(?<=[\w.])\s*(?:[(\[|/]| - | via ).*")
# Müller is also written Mueller, and Åse as Aase.
_WRITTEN_OUT = re.compile(r"(?<=[aou])e|(?<=a)a")
_VIA = re.compile(r"\bvia ", re.I)
_TITLES = frozenset("dr mr mrs ms prof ing phd ceo cfo coo cto president director managing".split())  # noqa: SIM905
_ROLES = frozenset(
    "it hr sales payable receivable finance accounting payroll orders human resources marketing legal do not".split()  # noqa: SIM905
)
# One host serves every customer here, so the host alone does not say whose page it is.
_SHARED_HOSTS = frozenset((
    "docs.google.com", "drive.google.com", "sites.google.com", "forms.gle", "forms.office.com", "www.dropbox.com",
    "onedrive.live.com", "1drv.ms", "we.tl", "storage.googleapis.com", "s3.amazonaws.com",
))  # fmt: skip
HIDDEN_PLACE = "?"
"""The place of a link whose wrapper does not show where it leads."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Envelope:
    """Who writes to whom. Names are in the form that `name_key` gives."""

    address: str
    name: str
    """The display name, or failing that the name in the address."""
    subject_name: str
    reply_to: str
    recipients: tuple[str, ...]
    list_id: str
    is_relayed: bool
    """The name is someone else's: "Ann via the list"."""
    message_id: str
    references: tuple[str, ...]
    topic: str
    """The subject without reply marks, if it is long enough to stand for a thread."""
    is_reply: bool
    places: tuple[str, ...]
    """Where its links lead, each as `place_of` gives it."""

    @property
    def domain(self) -> Domain:
        return domain_of_address(self.address)

    @property
    def party(self) -> str:
        return party_of(self.address)


class Content:
    """What a message asks for. Each part is found when it is first needed, which for most mail is never."""

    def __init__(self, message: Message, assessment: Assessment) -> None:
        self.message = message
        self.take(assessment)

    def take(self, assessment: Assessment) -> None:
        """Go by this view of the message from now on. What was found in its text still holds."""
        self.is_guessed = assessment.deciding.encoder is None
        """Only the first stage has read the words."""
        self.cues = [cue.code for cue in assessment.rendered.cues]
        self.words_logit = assessment.terms.encoder
        self.kind = assessment.kind

    @cached_property
    def request(self) -> Request:
        return request_of(self.message)

    @cached_property
    def changes_bank(self) -> bool:
        """`request.changes_bank`, without finding the rest of it."""
        return self.request.changes_bank if "request" in vars(self) else changes_bank(self.message)

    @cached_property
    def accounts(self) -> tuple[str, ...]:
        return bank_accounts(self.message)

    @cached_property
    def has_files(self) -> bool:
        return any(file.name and not file.type.startswith("image/") for file in self.message.attachments)

    @cached_property
    def own_places(self) -> tuple[str, ...]:
        """Those of `Envelope.places` that are not merely quoted."""
        words, text = own_words(self.message), self.message.text[:_SEARCHED_CHARACTERS]
        links = web_links(self.message)
        quoted = {host for host in {link.host for link in links} if host in text and host not in words}
        return tuple({place_of(link) for link in links if link.origin != "text" or link.host not in quoted})

    @cached_property
    def links_past_home_page(self) -> bool:
        """Whether a link leads to a page at the sender's own domain that a signature would not name."""
        site = domain_of_address(self.message.from_address).site
        own = (link for link in web_links(self.message) if domain_of(link.host).site == site)
        return any(len(path_of(link).strip("/")) > 2 or link.host.removeprefix("www.") != site for link in own)

    def without_message(self) -> "Content":
        """Find every part now, and let go of the text."""
        _ = self.request, self.changes_bank, self.accounts, self.has_files, self.own_places, self.links_past_home_page
        del self.message
        return self


@lru_cache(maxsize=8192)
def party_of(address: str) -> str:
    """Who answers for an address: its registered domain, or at a free mail service its holder alone."""
    domain = domain_of_address(address)
    return address if domain.is_free_mail else domain.site


@lru_cache(maxsize=8192)
def is_service(domain: Domain) -> bool:
    """Whether strangers can have mail sent from this domain, as from a signing or sharing service."""
    return not domain.is_free_mail and bool(owners_of(domain) or domain.listed_in("providers"))


def place_of(link: Link) -> str:
    """A link's registered domain. Where many tenants share that, it is the host, or even the page."""
    domain = domain_of(link.host)
    if not link.host:
        return HIDDEN_PLACE
    if domain.host in _SHARED_HOSTS or domain.site in table("shorteners"):
        return domain.host + path_of(link).partition("?")[0][:_MAX_CHARACTERS]
    return _place_of_host(domain)


@lru_cache(maxsize=8192)
def _place_of_host(domain: Domain) -> str:
    return domain.host if domain.is_hosted or is_service(domain) else domain.site


def web_links(message: Message) -> list[Link]:
    return [link for link in message.links if link.url.partition(":")[0] not in CONTACT_SCHEMES]


@lru_cache(maxsize=8192)
def name_key(name: str) -> str:
    """The same for "Ellison, Margaret A." and "Dr Margaret E11ison (CEO)". Empty for one word, or a mere role."""
    name = _AFTER_NAME.sub("", simplify(name[:_MAX_CHARACTERS]))
    name = _WRITTEN_OUT.sub("", name.replace("ß", "ss").replace("ø", "o").replace("æ", "a"))
    last, comma, first = name.partition(",")
    if comma:
        name = f"{first} {last}" if len(last.split()) == 1 else last
    words = [word for word in re.findall(r"[^\W_]+", name) if word not in _TITLES and not word.isdigit()]
    words = [word for place, word in enumerate(words) if len(word) > 1 or place == 0]
    return shape(" ".join(words)) if 2 <= len(words) <= _MAX_NAME_WORDS and not _is_role(words) else ""


def mailbox_name(address: str) -> str:
    """The `name_key` of "margaret.ellison84@"."""
    return name_key(" ".join(_mailbox_words(address)))


def mailbox_key(address: str) -> str:
    """The same for "j.smith77@" and "jsmith7@". Empty for a mailbox such as "info@", which every domain has."""
    words = _mailbox_words(address)
    return "" if _is_role(words) or len(key := shape("".join(words))) < 3 else f"{key}@"


def _mailbox_words(address: str) -> list[str]:
    return _WORD.findall(address.rpartition("@")[0].partition("+")[0][:_MAX_CHARACTERS])


def _is_role(words: list[str]) -> bool:
    return all(word in table("generic-words") or word in _ROLES for word in words)


def with_initial(name: str) -> str:
    """The key of "M. Ellison", given that of "Margaret Ellison"."""
    return f"{name[0]} {name.split()[-1]}" if " " in name[2:] else ""


def envelope_of(message: Message) -> Envelope:
    subject = message.subject[:_MAX_CHARACTERS]
    bare = bare_subject(subject)
    topic = bare.lower().split()
    return Envelope(
        address=message.from_address,
        name=name_key(message.from_name) or mailbox_name(message.from_address),
        subject_name=name_key(subject) if len(topic) <= 3 else "",
        reply_to=message.reply_to,
        recipients=message.recipients,
        list_id=message.list_id,
        is_relayed=_VIA.search(message.from_name) is not None,
        message_id=message.message_id,
        references=message.references,
        topic=" ".join(topic) if len(topic) >= _LEAST_SUBJECT_WORDS else "",
        is_reply=":" in subject.removesuffix(bare),
        places=tuple(dict.fromkeys(map(place_of, web_links(message)))),
    )
