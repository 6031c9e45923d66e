"""What one site knows that no model can: its own domains and people, and whom it always trusts or refuses."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from baitless.bundle import Thresholds
from baitless.config.loading import Share, from_table, read_toml, require, settings
from baitless.detector.blocking import exact_entry, exact_matches, read_entries
from baitless.errors import ConfigError
from baitless.features.authentication import Authentication, Trust, authenticate
from baitless.features.brands import brands_in, owners_of
from baitless.features.domains import domain_of, normal_address
from baitless.features.lookalikes import passes_for
from baitless.features.normalise import simplify
from baitless.features.rank_list import read_rank_list
from baitless.mail.auth_results import MICROSOFT
from baitless.mail.forwards import claims_to_forward
from baitless.mail.message import Message
from baitless.verdict import Reason, Verdict

TEST_STRING = "BAITLESS-PHISHING-TEST-7F3A9C"
"""A message with this in its subject or text is `phishing` under every policy and model, as GTUBE is spam."""

_DOMAIN = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+")
_SERVER_ID = re.compile(r"[\w.-]+")
_VIA = re.compile(r".*\bvia\b(.*)")
_PERSON = re.compile(r"(?P<name>[^<>]*)(<(?P<address>[^<>]+@[^<>]+)>)?\s*")


@settings
class Policy:
    """The `[policy]` table. A domain covers its subdomains; `allow` and `block` also take whole addresses."""

    own_domains: tuple[str, ...] = ()
    protected_names: tuple[str, ...] = ()
    """`Full Name`, or `Full Name <address>` for a person who also writes from outside `own_domains`."""
    trusted_server_ids: tuple[str, ...] = ()
    """The ids in the Authentication-Results headers that the site's own servers write."""
    trusted_sealers: tuple[str, ...] = ()
    """The domains of forwarders and lists whose ARC seal may confirm a sender."""
    allow: tuple[str, ...] = ()
    block: tuple[str, ...] = ()
    """This also takes URLs, phone numbers that start with +, and the SHA-256 of files."""
    block_files: tuple[str | Path, ...] = ()
    """Files with more entries for `block`, one a line. They are read when the policy is made."""
    suspicious_threshold: Share | None = None
    phishing_threshold: Share | None = None
    rank_list: str | Path | None = None
    """A file of domains, the most popular first. A link to one of the first `rank_list_top` is not foreign."""
    rank_list_top: PositiveInt = 10_000

    def __post_init__(self) -> None:
        for key in ("own_domains", "trusted_sealers", "allow"):
            entries = tuple(_checked_entry(entry, key) for entry in getattr(self, key))
            object.__setattr__(self, key, entries)
        blocked = tuple(map(block_entry, self.block))
        for entry in self.allow:
            require(not _listed(entry, blocked), f"policy.allow has {entry}, which policy.block refuses first")
        listed = (entry for file in self.block_files for entry in _entries_in(Path(file)))
        object.__setattr__(self, "block", tuple(dict.fromkeys([*blocked, *listed])))
        for person in self.protected_names:
            parts = _PERSON.fullmatch(person)
            require(
                parts and _words(parts["name"]),
                f'policy.protected_names takes "Full Name" or "Full Name <address>", not {person!r}',
            )
        require(
            self.trusted_server_ids or not self.allow,
            "policy.allow needs policy.trusted_server_ids: anyone can put an allowed address in From",
        )
        require(
            self.trusted_server_ids or not self.trusted_sealers,
            "policy.trusted_sealers needs policy.trusted_server_ids: your own server must verify each seal",
        )
        for server in self.trusted_server_ids:
            require(
                _SERVER_ID.fullmatch(server.strip()),
                "policy.trusted_server_ids takes the first word of an Authentication-Results header, such as "
                f"mx.example.com, or {MICROSOFT} for Microsoft 365, not {server[:200]!r}",
            )
        if self.suspicious_threshold is not None and self.phishing_threshold is not None:
            require(
                self.suspicious_threshold <= self.phishing_threshold,
                "policy.suspicious_threshold must not be above policy.phishing_threshold",
            )

    @classmethod
    def from_file(cls, path: Path) -> "Policy":
        """The `[policy]` table of a TOML file, which may be the one that `baitless serve` reads."""
        tables = read_toml(path)
        require(isinstance(tables.get("policy"), dict), f"{path} has no [policy] table")
        return from_table(cls, with_paths_from(path, tables["policy"]), "policy")

    def thresholds(self, calibrated: Thresholds) -> Thresholds:
        """The bundle's thresholds with the site's laid over them. One that the site sets moves the other aside."""
        suspicious, phishing = self.suspicious_threshold, self.phishing_threshold
        if phishing is None:
            phishing = max(calibrated.phishing, suspicious or 0.0)
        if suspicious is None:
            suspicious = min(calibrated.suspicious, phishing)
        return Thresholds(suspicious=suspicious, phishing=phishing)

    def authenticate(self, message: Message, *, delivered: bool = True) -> Authentication:
        """Whether the From domain is confirmed or has failed. `delivered` is False for an attached message."""
        return authenticate(message, self._trust, delivered=delivered)

    def names(self, domain: str) -> bool:
        """Whether `domain` is the site's own, or that of someone on the allow list."""
        return bool(_listed(domain, self.own_domains) or _listed(domain, self._allowed_domains))

    def apply(
        self, message: Message, verdict: Verdict, thresholds: Thresholds, attached: Verdict | None = None
    ) -> Verdict:
        """The final answer, given the model's for all of `message` and for its `attached` messages alone.

        The test string and the block list give `phishing` and 1. Else a confirmed sender on the allow list gives
        `legitimate` and 0 to what that sender wrote. Impersonating the site, in any other part, gives at least
        `suspicious`. The score moves with the verdict, so that the two never disagree.
        """
        if refusals := tuple(self._refusals(message)):
            return replace(verdict, verdict="phishing", score=1.0, reasons=refusals + verdict.reasons)
        if not (self.allow or self.own_domains or self.protected_names):
            return verdict
        impersonations = [
            replace(reason, text=f"In an attached message: {reason.text}")
            for part in islice(with_attached(message), 1, None)
            for reason in self._impersonations(part, delivered=False)
        ]
        entry = _listed(normal_address(message.from_address), self._allowed)
        if entry and not (doubt := self._why_not_allowed(message)):
            if message.attached_messages:
                verdict = attached or verdict
            else:
                reason = Reason("allow_list", f"The sender is confirmed, and {entry} is on the allow list.")
                verdict = replace(verdict, verdict="legitimate", score=0.0, reasons=(reason,))
        else:
            impersonations[:0] = self._impersonations(message)
            if entry:
                verdict = replace(verdict, notes=(*verdict.notes, f"{entry} is on the allow list, but {doubt}"))
        if impersonations:
            verdict = replace(verdict, reasons=(*dict.fromkeys(impersonations), *verdict.reasons))
            if verdict.verdict != "phishing":
                return replace(verdict, verdict="suspicious", score=max(verdict.score or 0.0, thresholds.suspicious))
        return verdict

    @cached_property
    def popular_sites(self) -> frozenset[str]:
        return read_rank_list(Path(self.rank_list), self.rank_list_top) if self.rank_list else frozenset()

    @cached_property
    def _trust(self) -> Trust:
        server_ids = {server.strip().lower() for server in self.trusted_server_ids}
        return Trust(server_ids=server_ids, sealers=self.trusted_sealers, own_domains=self.own_domains)

    @cached_property
    def _allowed(self) -> frozenset[str]:
        return frozenset(self.allow)

    @cached_property
    def _allowed_domains(self) -> frozenset[str]:
        return frozenset(entry.rpartition("@")[2] for entry in self.allow)

    @cached_property
    def _blocked(self) -> frozenset[str]:
        return frozenset(self.block)

    @cached_property
    def _blocks_phones(self) -> bool:
        return any(entry[0] == "+" and entry[1:].isdigit() for entry in self.block)

    @cached_property
    def _people(self) -> list[tuple[str, frozenset[str], set[str]]]:
        """Each protected name, its words, and the outside addresses that may use it."""
        people: dict[frozenset[str], tuple[str, set[str]]] = {}
        for parts in filter(None, map(_PERSON.fullmatch, self.protected_names)):
            _, addresses = people.setdefault(_words(parts["name"]), (parts["name"].strip(), set()))
            if parts["address"]:
                addresses.add(normal_address(parts["address"]))
        return [(name, words, addresses) for words, (name, addresses) in people.items()]

    def _refusals(self, message: Message) -> Iterator[Reason]:
        if any(TEST_STRING in part.subject or TEST_STRING in part.text for part in with_attached(message)):
            yield Reason("test_string", "The message holds the baitless test string.")
        if not self.block:
            return
        found: dict[str, str] = {}
        for part in with_attached(message):
            for role, value in _origins(part):
                if entry := _listed(normal_address(value), self._blocked):
                    found.setdefault(entry, role if part is message else "An attached message")
            for role, entry in exact_matches(part, self._blocked, self._blocks_phones):
                found.setdefault(entry, role if part is message else "An attached message")
        for entry, role in found.items():
            yield Reason("block_list", f"{role} matches {entry} on the block list.")

    def _why_not_allowed(self, message: Message) -> str | None:
        sender = self.authenticate(message)
        if sender.status != "confirmed":
            if sender.is_claimed:
                return "the header that confirms the sender stands where the sender could have written it"
            return "no trusted server confirmed the sender"
        if claims_to_forward(message):
            return "the message forwards what someone else wrote"
        return None

    def _impersonations(self, message: Message, *, delivered: bool = True) -> Iterator[Reason]:
        """Those of `message` itself, without the messages attached to it."""
        sender = normal_address(message.from_address)
        own = _listed(sender, self.own_domains)
        # Mail that the site's own users submit carries no such header, so only a check that was made can fail.
        if own and self.authenticate(message, delivered=delivered).is_unconfirmed:
            yield Reason("own_domain_unconfirmed", f"The sender claims to be from {own}, but was not confirmed.")
        # Outlook forwards a colleague's message under the name alone.
        if not own and (sender or not message.is_inline):
            shown = _words(message.from_name)
            for name, words, addresses in self._people:
                if words <= shown and sender not in addresses and not self._via_service(message, addresses, delivered):
                    yield Reason(
                        "protected_name", f"The sender uses the name {name} from the outside address {sender}."
                    )
        roles = {normal_address(value).rpartition("@")[2]: role for role, value in reversed(list(_origins(message)))}
        for host, role in roles.items():
            if imitated := self._imitated(host):
                yield Reason("own_domain_lookalike", f"{role} uses {host}, which looks like {imitated}.")
                return

    def _via_service(self, message: Message, addresses: set[str], delivered: bool) -> bool:
        """Whether a known service writes for a person, as "Name (via Google Docs)".

        Anyone can open an account there under any name, but replies then go to the impostor.
        """
        sender = self.authenticate(message, delivered=delivered)
        domain, via = domain_of(sender.domain), _VIA.match(simplify(message.from_name[:200]))
        if sender.status != "confirmed" or not via or domain.is_free_mail or domain.is_hosted:
            return False
        owners, reply = set(owners_of(domain)), normal_address(message.reply_to)
        is_named = bool(owners) and (domain.label in _words(via[1]) or not owners.isdisjoint(brands_in(via[1])))
        return is_named and (not reply or bool(_listed(reply, (domain.site, *self.own_domains, *addresses))))

    def _imitated(self, host: str) -> str | None:
        if not self.own_domains or _listed(host, self.own_domains) or _listed(host, self._allowed):
            return None
        return next((own for own in self.own_domains if passes_for(domain_of(host), domain_of(own))), None)


def with_paths_from(file: Path, table: dict[str, Any]) -> dict[str, Any]:
    """The `[policy]` table of `file`, with its paths starting from the file's folder."""

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(placed, value))
        return str(file.absolute().parent / Path(value).expanduser()) if value and isinstance(value, str) else value

    return table | {key: placed(table[key]) for key in ("rank_list", "block_files") if key in table}


def block_entry(text: str) -> str:
    """The normal form of an entry for the block list. Raises ConfigError if it is none."""
    return exact_entry(text) or _checked_entry(text, "block")


def _entries_in(file: Path) -> Iterator[str]:
    for number, text in read_entries(file):
        try:
            yield block_entry(text)
        except ConfigError as error:
            raise ConfigError(f"{file}, line {number}: {error}") from error


def with_attached(message: Message) -> Iterator[Message]:
    """`message`, then the messages attached to it at any depth."""
    yield message
    for attached in message.attached_messages:
        yield from with_attached(attached)


def _origins(message: Message) -> Iterator[tuple[str, str]]:
    """Every address and host that the message comes from or leads to, after the words that name its role."""
    yield "The sender", message.from_address
    yield "The reply address", message.reply_to
    yield "The return path", message.return_path
    for host in dict.fromkeys(link.host for link in message.links if link.host):
        yield "A link", host


def _checked_entry(entry: str, key: str) -> str:
    normal = normal_address(re.sub(r"^\s*(\*?@|\*?\.)", "", entry))
    local, at, domain = normal.rpartition("@")
    if not _DOMAIN.fullmatch(domain) or (
        at and (key not in ("allow", "block") or not re.fullmatch(r"[^\s<>*]+", local))
    ):
        kinds = "domains" if key not in ("allow", "block") else "domains and addresses"
        more = "; it also takes a URL with a path, +PHONE and a SHA-256" if key == "block" else ""
        raise ConfigError(f"policy.{key} takes {kinds}, such as example.com, not {entry[:200]!r}{more}")
    return normal


def _listed(address_or_domain: str, entries: Iterable[str]) -> str | None:
    """The entry that is this address, its domain or a parent of its domain."""
    labels = address_or_domain.rpartition("@")[2][-255:].split(".")
    candidates = (address_or_domain, *(".".join(labels[start:]) for start in range(len(labels))))
    return next((candidate for candidate in candidates if candidate in entries), None)


def _words(name: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", simplify(name).casefold()))
