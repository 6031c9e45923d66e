"""What is odd about a message's sender, given whom the site knows. `weighing` sets that against what it asks for."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from baitless.detector.correspondents.store import About, Correspondents
from baitless.detector.correspondents.traits import (
    HIDDEN_PLACE,
    Content,
    Envelope,
    is_service,
    mailbox_key,
    mailbox_name,
    party_of,
)
from baitless.features.domains import Domain, domain_of, domain_of_address
from baitless.features.lookalikes import Likeness, likeness, may_be_chance, name_of, shape, shortlist
from baitless.verdict import Reason

ESTABLISHED_MESSAGES = 3
# A look-alike that slipped into the learned mail is still one, while the original has written this much more often.
_OUTWEIGHS = 3
# A name that so many parties use is a role, or a common one.
_MOST_NAMESAKES = 3
_MAX_COMPARED = 20
_SHORT_MAILBOX = 5
_SEEN = "which appears in your mail"
# A sender that has linked to more places than this, as a newsletter has, may link anywhere.
_MOST_HABITUAL_PLACES = 30
ODD_LINK_CUES = frozenset(("cheap_link", "lookalike_link", "mixed_script_link", "link_text_brand", "qr_link"))


class Doubt(IntEnum):
    """How seldom honest mail shows a finding."""

    NONE = 0
    SLIGHT = 1
    FAIR = 2
    STRONG = 3
    PLAIN = 4


# For a sender who has nothing else of the original's, and for one who poses as it.
_LOOKALIKE_DOUBTS = {
    Likeness.KIN: (Doubt.FAIR, Doubt.STRONG),
    Likeness.SLIP: (Doubt.FAIR, Doubt.PLAIN),
    Likeness.SAME: (Doubt.STRONG, Doubt.PLAIN),
}


@dataclass(frozen=True, slots=True)
class Finding:
    doubt: Doubt
    reason: Reason


@dataclass(frozen=True, slots=True)
class _Original:
    domain: Domain
    likeness: Likeness
    is_only_copied: bool
    """It has stood in To or Cc, but the site has exchanged no mail with it."""

    def doubt(self, is_posing: bool) -> Doubt:
        return min(_LOOKALIKE_DOUBTS[self.likeness][is_posing], Doubt.STRONG if self.is_only_copied else Doubt.PLAIN)


def _finding(doubt: int, code: str, text: str) -> Finding:
    return Finding(Doubt(doubt), Reason(code, text))


@dataclass
class Inquiry:
    """One message held against the store."""

    known: Correspondents
    own: Collection[str]
    """The site's own parties."""
    envelope: Envelope
    content: Content
    has_failed: bool = False

    def __post_init__(self) -> None:
        self.party, self.domain = self.envelope.party, self.envelope.domain
        self._named: dict[str, dict[str, int]] = {}
        address = self.envelope.address
        # The name is looked up in any case, and for most mail that settles it.
        self.has_written = address in self._addresses_of(self.envelope.name) or self._address_count > 0

    @cached_property
    def _address_count(self) -> int:
        return self.known.count(About.ADDRESS, self.envelope.address)

    def findings(self) -> list[Finding]:
        """The gravest first."""
        if not self.party:
            return []
        found = [*self._sender(), *self._reply_address(), *self._links(), *self._new_link()]
        return sorted(found, key=lambda finding: -finding.doubt)

    def weight(self, party: str) -> int:
        """How many messages the site and `party` have exchanged."""
        return self.known.count(About.PARTY, party) + self.known.count(About.WRITTEN_TO, party)

    def is_established(self, party: str) -> bool:
        wrote, answered = self.known.count(About.PARTY, party), self.known.count(About.WRITTEN_TO, party)
        return party in self.own or wrote + answered >= ESTABLISHED_MESSAGES or bool(wrote and answered)

    def is_usual_place(self, place: str) -> bool:
        site = domain_of(place.partition("/")[0]).site
        if site in self.own or self.known.count(About.LINK, self.party, place):
            return True
        return site == self.party and bool(self.known.count(About.WRITTEN_TO, site))

    def new_places(self) -> list[str]:
        """Where the sender's own links lead, other than to its own site, a known party's, or a famous one."""
        return sorted(filter(self._is_new_place, self.content.own_places))

    def _is_new_place(self, place: str) -> bool:
        domain = domain_of(place.partition("/")[0])
        if place == HIDDEN_PLACE or self.is_usual_place(place):
            return False
        if domain.site == self.party:
            return bool(self.original and (self.original.likeness > Likeness.KIN or self.content.links_past_home_page))
        is_famous = is_service(domain) or domain.is_institution or domain.listed_in("well-known")
        return "/" in place or domain.is_hosted or not (is_famous or self.is_established(domain.site))

    def new_accounts(self) -> bool:
        """Whether the message gives a bank account that is neither this sender's nor the site's own."""
        return any(not self.has_used(self.party, account) for account in self.content.accounts)

    def has_used(self, party: str, account: str) -> bool:
        hashed = self.known.hashed(account)
        return any(self.known.count(About.ACCOUNT, each, hashed) for each in (party, *self.own))

    @cached_property
    def original(self) -> _Original | None:
        """The correspondent that the sender's domain resembles."""
        if self.party in self.own or self.domain.is_free_mail or is_service(self.domain):
            return None
        if self.has_written or self.known.count(About.PARTY, self.party):
            # The search was made when it first wrote.
            noted = self.known.values(About.RESEMBLES, [self.party])
            return self._imitated(self.domain, self._posed_as, noted) if noted else None
        return self._imitated(self.domain, self._posed_as)

    @cached_property
    def _posed_as(self) -> set[str]:
        """The domains whose name, people, mailboxes or thread the sender uses."""
        if self._address_count >= _OUTWEIGHS * ESTABLISHED_MESSAGES:
            return set()
        addresses = [*self._addresses_of(self.envelope.name), *self._same_mailbox]
        sites = {domain_of_address(address).site for address in addresses[:_MAX_COMPARED]}
        if not self.has_written:
            sites.update(list(self.in_thread)[:_MAX_COMPARED], filter(None, [self._firm_named]))
        return sites - {self.domain.site}

    @cached_property
    def _same_mailbox(self) -> dict[str, int]:
        """The addresses with the sender's `mailbox_key` that have written, or else those that were written to."""
        if not (key := mailbox_key(self.envelope.address)):
            return {}
        return self._addresses_of(key) or self.known.values(About.ADDRESSEE, [self.known.hashed(key)])

    @cached_property
    def in_thread(self) -> dict[str, int]:
        """The parties to the known thread that the message answers."""
        envelope = self.envelope
        keys = [*envelope.references, *([envelope.topic] if envelope.is_reply and envelope.topic else ())]
        return self.known.values(About.THREAD, list(map(self.known.hashed, keys))) if keys else {}

    @cached_property
    def is_on_a_list(self) -> bool:
        return bool(self.envelope.list_id and self.known.count(About.LIST, self.envelope.list_id))

    @cached_property
    def _is_for_another(self) -> bool:
        """Whether a service or a list writes under a person's name, and an answer goes to that person."""
        envelope = self.envelope
        if self.has_failed or (envelope.name and envelope.name == mailbox_name(envelope.address)):
            return False
        return is_service(self.domain) or (envelope.is_relayed and self.has_written)

    def _sender(self) -> Iterator[Finding]:
        if self.party in self.own:
            return
        if self.original:
            yield self._lookalike(self.original)
            return
        if not self._is_for_another:
            yield from self._borrowed_name()
        if self.has_written or self.weight(self.party):
            yield from self._changed_account()
        else:
            yield from self._stranger()

    def _lookalike(self, original: _Original) -> Finding:
        site = original.domain.site
        mailbox = self.envelope.address.rpartition("@")[0]
        is_posing = site in self._posed_as or (
            mailbox != "info" and self.known.count(About.ADDRESS, f"{mailbox}@{site}")
        )
        doubt = original.doubt(bool(is_posing))
        accounts = self.content.accounts
        # Nobody steals by having money sent to the right account.
        if original.likeness is Likeness.KIN and accounts and all(self.has_used(site, each) for each in accounts):
            doubt = Doubt.SLIGHT
        verb = "imitates" if doubt >= Doubt.STRONG else "resembles"
        text = f"{self.domain.host} {verb} {self._describe(site)}."
        return _finding(doubt, "correspondent_lookalike", text)

    def _borrowed_name(self) -> Iterator[Finding]:
        envelope = self.envelope
        for name in dict.fromkeys(filter(None, (envelope.name, envelope.subject_name))):
            addresses = self._addresses_of(name)
            parties = set(map(party_of, addresses))
            if self.party in parties:
                return
            colleagues = [address for address in addresses if party_of(address) in self.own]
            if name != envelope.name and (self.has_written or not colleagues):
                continue
            if colleagues or 0 < len(parties) <= _MOST_NAMESAKES:
                usual = max(colleagues or addresses, key=addresses.__getitem__)
                doubt = self._doubt_of_name(party_of(usual))
                text = f"The name that {envelope.address} uses belongs to {usual}, {_times(addresses[usual])}."
                yield _finding(doubt, "known_name_new_address", text)
                return
        if self.domain.is_free_mail and not self.has_written and (other := self._mailbox_imitated()):
            count = self.known.count(About.ADDRESS, other)
            text = f"{envelope.address} resembles {other}, {_times(count) if count else _SEEN}."
            yield _finding(Doubt.FAIR, "known_name_new_address", text)
            return
        if not self.has_written and (firm := self._firm_named):
            text = f"{envelope.address} uses the name of {self._describe(firm)}."
            yield _finding(Doubt.FAIR, "known_name_new_address", text)

    def _mailbox_imitated(self) -> str | None:
        """A short mailbox is shared by chance, so it counts only at the same service."""
        address, addresses = self.envelope.address, self._same_mailbox
        if len(mailbox_key(address)) <= _SHORT_MAILBOX:
            addresses = {each: count for each, count in addresses.items() if domain_of_address(each) == self.domain}
        if address in addresses or not 0 < len(addresses) <= _MOST_NAMESAKES:
            return None
        return max(addresses, key=addresses.__getitem__)

    def _doubt_of_name(self, usual: str) -> Doubt:
        """At another firm, above all one that the site knows, it may well be a namesake."""
        if self.is_established(self.party) or (self.is_on_a_list and usual not in self.own):
            return Doubt.SLIGHT
        if usual in self.in_thread and not self.is_on_a_list:
            return Doubt.STRONG
        is_paid_elsewhere = self.known.values(About.ACCOUNT, [usual]) and self.new_accounts()
        return Doubt.FAIR if usual in self.own or self.domain.is_free_mail or is_paid_elsewhere else Doubt.SLIGHT

    @cached_property
    def _firm_named(self) -> str | None:
        """The correspondent whose domain the first words of the display name spell, as "Halvorsen Steel Billing"."""
        words = self.envelope.name.split()
        if self.is_established(self.party) or not words:
            return None
        names = ["".join(words[:count]) for count in range(1, len(words) + 1)]
        for site in self.known.values(About.LOOKS, names):
            name = shape(domain_of(site).label).replace("-", "")
            # One word alone may be a first name.
            is_named = name in names[1:] or (name == names[0] and site in self.own)
            if is_named and self.is_established(site) and not is_service(domain_of(site)):
                return site
        return None

    def _stranger(self) -> Iterator[Finding]:
        if self.in_thread and not self.is_on_a_list and not is_service(self.domain):
            others = sorted(self.in_thread, key=lambda party: (party in self.own, party))
            text = f"{self.envelope.address} answers a thread with {others[0]}, and has had no part in it."
            yield _finding(Doubt.FAIR, "thread_outsider", text)
        text = f"{self.party} is not among your correspondents"
        if not is_service(self.domain) and self.content.changes_bank:
            yield _finding(Doubt.SLIGHT, "first_time_sender", f"{text}, yet it speaks of a change of bank details.")
        else:
            yield _finding(Doubt.NONE, "first_time_sender", f"{text}.")

    def _changed_account(self) -> Iterator[Finding]:
        if is_service(self.domain) or self.is_on_a_list or not self.known.values(About.ACCOUNT, [self.party]):
            return
        if self.new_accounts():
            text = f"It gives a bank account that {self.party} has never used."
        elif not self.content.accounts and self.content.changes_bank:
            text = f"It says that the bank details of {self.party} have changed."
        else:
            return
        yield _finding(Doubt.SLIGHT, "new_bank_account", f"{text} Call them on a number that you know.")

    def _reply_address(self) -> Iterator[Finding]:
        envelope = self.envelope
        party = party_of(envelope.reply_to)
        if not party or party == self.party or party in self.own or self.known.count(About.REPLY, self.party, party):
            return
        if original := self._imitated(domain_of_address(envelope.reply_to)):
            is_posing = original.domain.site == self.party or self._is_for_another
            text = f"Replies go to {envelope.reply_to}, which imitates {self._describe(original.domain.site)}."
            yield _finding(original.doubt(is_posing), "correspondent_lookalike", text)
        elif self.is_established(party) or self.is_on_a_list:
            return
        elif self._is_for_another:
            yield from self._name_through_a_service(party)
        elif self.has_written or self.party in self.own:
            is_personal = "@" in party or mailbox_name(envelope.reply_to) == envelope.name != ""
            text = f"Replies go to {envelope.reply_to}, which {envelope.address} has never used before."
            yield _finding(Doubt.STRONG if is_personal else Doubt.FAIR, "new_reply_address", text)

    def _name_through_a_service(self, answered: str) -> Iterator[Finding]:
        addresses = self._addresses_of(self.envelope.name)
        parties = set(map(party_of, addresses))
        if 0 < len(parties) <= _MOST_NAMESAKES and answered not in parties:
            usual = max(addresses, key=addresses.__getitem__)
            text = f"The sender's name belongs to {usual}, but replies go to {self.envelope.reply_to}."
            yield _finding(Doubt.FAIR, "known_name_new_address", text)

    def _links(self) -> Iterator[Finding]:
        for place in self.envelope.places[:_MAX_COMPARED]:
            domain = domain_of(place.partition("/")[0])
            if domain.site == self.party or is_service(domain) or self.known.count(About.LINK, self.party, place):
                continue
            original = self._imitated(domain)
            if original and (original.likeness > Likeness.KIN or original.domain.site in (self.party, *self.own)):
                text = f"A link leads to {domain.host}, which resembles {self._describe(original.domain.site)}."
                yield _finding(original.likeness, "correspondent_lookalike_link", text)

    def _new_link(self) -> Iterator[Finding]:
        """A mailbox that was taken over passes every check of the sender, and only its link gives it away."""
        is_odd = not ODD_LINK_CUES.isdisjoint(self.content.cues)
        if not (is_odd or self.content.words_logit > 0) or self.is_on_a_list or not self.is_established(self.party):
            return
        if (is_service(self.domain) and self.party not in self.own) or not (new := self.new_places()):
            return
        has_habits = len(self.known.values(About.LINK, [self.party])) <= _MOST_HABITUAL_PLACES
        yield Finding(Doubt.FAIR if is_odd and has_habits else Doubt.SLIGHT, self.new_link_reason(new[0]))

    def new_link_reason(self, place: str) -> Reason:
        host, is_page, _ = place.partition("/")
        return Reason("new_link", f"{self.party} has never linked to {'this page at ' * bool(is_page)}{host} before.")

    def _imitated(
        self, domain: Domain, posed_as: Collection[str] = (), among: Collection[str] = ()
    ) -> _Original | None:
        if not domain.label or domain.site in self.own or domain.is_free_mail or is_service(domain):
            return None
        weight = self.weight(domain.site)
        if weight >= _OUTWEIGHS * ESTABLISHED_MESSAGES:
            return None
        found = []
        if not (among or domain.is_institution):
            among = (*self.known.near(domain), *shortlist(domain, self.own))
        for site in {*among, *posed_as}:
            alike = likeness(domain, domain_of(site), is_posing=site in posed_as) if "@" not in site else Likeness.NONE
            # A sister domain needs only to have been seen; a near copy must be seen nearly as often as the original.
            if alike > (Likeness.KIN if weight else Likeness.NONE):
                its_weight = self.weight(site)
                is_chance = alike < Likeness.SAME and site not in posed_as and may_be_chance(domain, domain_of(site))
                if site in self.own or its_weight >= max(_OUTWEIGHS * weight, is_chance * ESTABLISHED_MESSAGES):
                    found.append((alike, site in posed_as, its_weight, site))
        if not found:
            return None
        alike, _, its_weight, site = max(found)
        is_only_copied = not (its_weight or site in self.own or domain_of(site).is_free_mail)
        # Of two that were only ever copied in, neither is the original.
        if is_only_copied and self.known.count(About.LOOKS, name_of(domain), domain.site):
            return None
        return _Original(domain_of(site), alike, is_only_copied)

    def _addresses_of(self, name: str) -> dict[str, int]:
        if name not in self._named:
            self._named[name] = self.known.values(About.NAME, [self.known.hashed(name)]) if name else {}
        return self._named[name]

    def _describe(self, site: str) -> str:
        if site in self.own:
            return f"{site}, your own domain"
        if count := self.known.count(About.PARTY, site):
            return f"{site}, {_times(count)}"
        return f"{site}, {'to which you have written' if self.weight(site) else _SEEN}"


def _times(count: int) -> str:
    return f"which has written to you {'once' if count == 1 else f'{count:,} times'}"
