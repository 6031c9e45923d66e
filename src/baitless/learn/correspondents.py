"""Adding a site's mail to what it knows, less the mail that would teach it to trust an attacker."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import date

from baitless.detector.correspondents.findings import Doubt
from baitless.detector.correspondents.store import About, Correspondents, Fact
from baitless.detector.correspondents.traits import (
    HIDDEN_PLACE,
    is_service,
    mailbox_key,
    mailbox_name,
    party_of,
    with_initial,
)
from baitless.detector.correspondents.weighing import Acquaintance, Level, Opinion
from baitless.detector.policy import Policy
from baitless.features.domains import domain_of
from baitless.features.lookalikes import index_keys
from baitless.learn.observe import Observed

# Mail that is in doubt is learned once the same sender has offered the same thing for this long. Lures do not last.
_LASTING_DAYS = 14
_LEAST_SENDERS_TO_OWN = 5
_LEAST_SHARE_OF_SERVER = 0.2
_MAX_RECIPIENTS = 20
_MAX_PLACES = 100


def extend(known: Correspondents, mail: Sequence[Observed], policy: Policy) -> list[tuple[Observed, Level]]:
    """Add `mail` to `known`. Gives each message that no one has marked, and its verdict by what was learned before it.

    A message that was learned before adds nothing, and one that is now marked as phishing is taken out again.
    """
    honest = [each for each in mail if each.label != "phishing"]
    _find_own(known, [each for each in honest if each.verdict == "legitimate" and not _is_learned(known, each)], policy)
    site = Acquaintance(known, policy)
    for each in mail:
        if each.label == "phishing" and _is_learned(known, each):
            known.add(_facts(known, each, site.own), -1)
    # Dates are the sender's word. By volume, a supplier comes before its look-alike, and a colleague before his double.
    volume = Counter(each.envelope.party for each in honest)
    honest.sort(key=lambda each: (each.verdict != "legitimate", -volume[each.envelope.party], each.day))
    verdicts = [_learn(site, each) for each in honest]
    # What was in doubt may since have lasted, or its sender have become known.
    for place, each in enumerate(honest):
        if not _is_learned(known, each):
            verdicts[place] = _learn(site, each)
    return [(each, verdict) for each, verdict in zip(honest, verdicts, strict=True) if not each.label]


def _learn(site: Acquaintance, message: Observed) -> Level:
    envelope, known = message.envelope, site.known
    opinion = site.opinion(envelope, message.content, message.sender, message.verdict, may_clear=message.may_be_cleared)
    if not _is_learned(known, message) and (message.label or _is_safe_to_learn(site, message, opinion)):
        known.add(_facts(known, message, site.own))
        if opinion.resembles and not message.label:
            known.add([Fact(About.RESEMBLES, envelope.party, opinion.resembles)])
    return opinion.verdict


def _is_learned(known: Correspondents, message: Observed) -> bool:
    return known.count(About.MESSAGE, known.hashed(message.identity)) > 0


def _find_own(known: Correspondents, mail: Sequence[Observed], policy: Policy) -> None:
    """The site's own parties are those that the most others write to, and its servers those that stamp its mail."""
    pairs = {
        Fact(About.RECIPIENT, party_of(address), each.envelope.party)
        for each in mail
        if not each.envelope.list_id
        for address in each.envelope.recipients[:_MAX_RECIPIENTS]
    }
    known.add(pair for pair in pairs if pair.key and pair.value)
    senders = known.keys(About.RECIPIENT)
    most, next_most, *_ = [*sorted(senders.values(), reverse=True), 0, 0]
    least = max(most / 2, _LEAST_SENDERS_TO_OWN)
    if most > next_most:
        least = min(least, most)
    named = [domain_of(own).site for own in policy.own_domains] or known.setting("named")
    known.set("named", named)
    known.set("own", named or (party for party, count in senders.items() if count >= least))
    known.add(Fact(About.SERVER, "", server) for each in mail for server in each.servers)
    servers = known.values(About.SERVER, [""])
    known.set("servers", (name for name in servers if servers[name] >= _LEAST_SHARE_OF_SERVER * sum(servers.values())))


def _is_safe_to_learn(site: Acquaintance, message: Observed, opinion: Opinion) -> bool:
    envelope, known = message.envelope, site.known
    if opinion.verdict == "legitimate" and not (opinion.doubt >= Doubt.FAIR and opinion.stakes):
        return True
    if message.sender.is_unconfirmed or opinion.doubt is Doubt.PLAIN or not (message.day and envelope.party):
        return False
    # What is phishing, or breaks a rule, makes no correspondent. It can only add to one that other mail has made.
    if message.verdict != "legitimate" and not message.may_be_cleared:
        return False
    if "phishing" in (message.verdict, opinion.verdict) and not known.count(About.PARTY, envelope.party):
        return False
    offer = [envelope.address, envelope.reply_to, sorted(envelope.places), message.content.accounts]
    key = known.hashed(repr(offer))
    known.add([Fact(About.DOUBTED, key, message.day)])
    days = known.values(About.DOUBTED, [key])
    return (date.fromisoformat(max(days)) - date.fromisoformat(min(days))).days >= _LASTING_DAYS


def _facts(known: Correspondents, message: Observed, own: Collection[str]) -> set[Fact]:
    envelope = message.envelope
    facts = {Fact(About.MESSAGE, known.hashed(message.identity))}
    if envelope.list_id:
        facts.add(Fact(About.LIST, envelope.list_id))
    if message.sender.status == "failed":  # Anyone may have written the rest.
        return facts if message.sender.may_be_relayed else facts | {Fact(About.FAILED, envelope.party)}
    return facts | set(_about_sender(known, message, own)) if envelope.party else facts


def _about_sender(known: Correspondents, message: Observed, own: Collection[str]) -> Iterator[Fact]:
    envelope, party = message.envelope, message.envelope.party
    is_for_another = envelope.is_relayed or (is_service(envelope.domain) and party not in own)
    name = envelope.name if not is_for_another or envelope.name == mailbox_name(envelope.address) else ""
    yield from _about_address(known, envelope.address, name, with_initial(name) if party in own else "")
    if envelope.is_relayed and envelope.list_id and party_of(envelope.reply_to) not in ("", party):
        yield from _about_address(known, envelope.reply_to, envelope.name)  # A list puts the author there.
    if (answered := party_of(envelope.reply_to)) and answered != party:
        yield Fact(About.REPLY, party, answered)
    yield from (Fact(About.LINK, party, each) for each in envelope.places[:_MAX_PLACES] if each != HIDDEN_PLACE)
    # Colleagues pass on everyone's invoices, so only the accounts that they give to outsiders are the site's own.
    recipients = set(map(party_of, envelope.recipients[:_MAX_RECIPIENTS])) - {""}
    if party not in own or not recipients.issubset(own):
        yield from (Fact(About.ACCOUNT, party, known.hashed(account)) for account in message.content.accounts)
    if party in own:
        yield from (Fact(About.WRITTEN_TO, other) for other in recipients.difference(own))
    # Whoever is copied in can be imitated. They earn no trust by it, since anyone can copy anyone.
    yield from (fact for other in recipients.difference(own) for fact in _looks(other))
    for address in envelope.recipients[:_MAX_RECIPIENTS]:
        if party_of(address) and (mailbox := mailbox_key(address)):
            yield Fact(About.ADDRESSEE, known.hashed(mailbox), address)
    # A subject stands for a thread only once it has been answered, since many share one such as "Your order".
    keys = (envelope.message_id, *envelope.references[-1:], envelope.topic if envelope.is_reply else "")
    members = {party} if envelope.list_id else {party, *recipients}
    yield from (Fact(About.THREAD, known.hashed(key), member) for key in filter(None, keys) for member in members)


def _about_address(known: Correspondents, address: str, *names: str) -> Iterator[Fact]:
    party = party_of(address)
    yield from (Fact(About.PARTY, party), Fact(About.ADDRESS, address), *_looks(party))
    yield from (Fact(About.NAME, known.hashed(name), address) for name in (*names, mailbox_key(address)) if name)


def _looks(party: str) -> list[Fact]:
    return [] if "@" in party else [Fact(About.LOOKS, key, party) for key in index_keys(domain_of(party))]
