"""`correspondents.sqlite`: counted facts about whom a site's mail came from and went to, and its corrections.

Domains and addresses are stored as they are, since reasons name them. Names, threads and bank accounts are salted
hashes. There is no text of any message.
"""

import hashlib
import json
import secrets
import sqlite3
import threading
from collections.abc import Collection, Iterable
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

from baitless.bundle import Bundle
from baitless.detector.corrections import Mark
from baitless.detector.correspondents.sieve import Sieve
from baitless.detector.site import SITE_LAYER
from baitless.errors import BundleError
from baitless.features.domains import Domain
from baitless.features.lookalikes import search_keys, shortlist

FORMAT_VERSION = 1
CORRESPONDENTS = "correspondents.sqlite"

_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE facts (
    about INTEGER NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, count INTEGER NOT NULL,
    PRIMARY KEY (about, key, value)
) WITHOUT ROWID;
CREATE TABLE marks (
    digest BLOB NOT NULL, label TEXT NOT NULL, sender TEXT NOT NULL, failed INTEGER NOT NULL,
    means BLOB NOT NULL, wording BLOB NOT NULL, origin TEXT NOT NULL, UNIQUE (digest, failed, origin)
);
"""
_MOST_VALUES = 500
_MOST_REMEMBERED = 8192


class About(IntEnum):
    """What a fact says, as `key`: `value`. A party is a registered domain, or one address at a free mail service."""

    MESSAGE = 0
    """Hash of a message that was learned."""
    PARTY = 1
    """A party that wrote."""
    ADDRESS = 2
    """An address that wrote."""
    WRITTEN_TO = 3
    """A party that the site wrote to."""
    NAME = 4
    """Hash of a name or a mailbox: an address that used it."""
    REPLY = 5
    """Party: the party of its Reply-To."""
    LINK = 6
    """Party: a place that it linked to."""
    ACCOUNT = 7
    """Party: hash of a bank account that it gave."""
    THREAD = 8
    """Hash of a message's id or subject: a party in that thread."""
    LOOKS = 9
    """One of `lookalikes.index_keys`: a domain."""
    LIST = 10
    """A mailing list's id."""
    FAILED = 11
    """A party whose mail failed authentication."""
    RECIPIENT = 12
    """A party: a party that wrote to it."""
    SERVER = 13
    """Empty: the id under which the receiving server wrote its results."""
    DOUBTED = 14
    """Hash of the sender and means of a message that was not learned: its day."""
    RESEMBLES = 15
    """A party: the domain that it resembled when its mail was learned."""
    ADDRESSEE = 16
    """Hash of a mailbox: an address with it that stood in To or Cc."""


class Fact(NamedTuple):
    about: About
    key: str
    value: str = ""


def is_learned(bundle: Bundle) -> bool:
    return CORRESPONDENTS in bundle or SITE_LAYER in bundle


class Correspondents:
    """One bundle's file, read where it lies, or a copy in memory that learning adds to. Threads may share it."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._lock = database, threading.Lock()
        self._sieve: Sieve | None = None
        self._near: dict[str, list[str]] = {}

    @classmethod
    def load(cls, bundle: Bundle) -> "Correspondents | None":
        """None for a bundle that has learned no correspondents."""
        if CORRESPONDENTS not in bundle:
            return None
        path = bundle.path(CORRESPONDENTS)
        try:
            address = f"{path.absolute().as_uri()}?immutable=1"
            known = cls(sqlite3.connect(address, uri=True, check_same_thread=False))
            if (version := known._rows("PRAGMA user_version")[0][0]) > FORMAT_VERSION:
                raise BundleError(
                    f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}: "
                    "upgrade baitless"
                )
            known.hashed("")
            if known._rows("SELECT 1 FROM sqlite_master WHERE name = 'sieve'"):
                known._sieve = next((Sieve(bits) for (bits,) in known._rows("SELECT bits FROM sieve") if bits), None)
        except sqlite3.Error as error:
            raise BundleError(f"{path} is damaged: {error}") from error
        return known

    @classmethod
    def to_extend(cls, earlier: "Correspondents | None") -> "Correspondents":
        known = cls(sqlite3.connect(":memory:", isolation_level=None))
        if earlier:
            earlier._database.backup(known._database)
        else:
            known._database.executescript(_SCHEMA)
            known.set("salt", [secrets.token_hex(16)])
        known._database.execute("BEGIN")
        return known

    def to_bytes(self) -> bytes:
        self._database.executescript("DELETE FROM facts WHERE count <= 0; DROP TABLE IF EXISTS sieve")
        sieve = Sieve.of(self._database.execute("SELECT DISTINCT about, key FROM facts"))
        self._database.execute("CREATE TABLE sieve AS SELECT ? AS bits", [sieve.bits])
        self._database.execute("VACUUM")
        return self._database.serialize()

    def __del__(self) -> None:
        self._database.close()

    @cached_property
    def _salt(self) -> bytes:
        return bytes.fromhex(self.setting("salt")[0])

    def hashed(self, text: str) -> str:
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=8, key=self._salt).hexdigest()

    def setting(self, name: str) -> list[str]:
        rows = self._rows("SELECT value FROM settings WHERE name = ?", name)
        return list(json.loads(rows[0][0])) if rows else []

    def set(self, name: str, values: Iterable[str]) -> None:
        self._rows("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, json.dumps(sorted(values)))

    def count(self, about: About, key: str, value: str = "") -> int:
        """In how many messages the fact was seen."""
        if self._sieve and not self._sieve.passed(about, (key,)):
            return 0
        rows = self._rows("SELECT count FROM facts WHERE about = ? AND key = ? AND value = ?", about, key, value)
        return max(int(rows[0][0]), 0) if rows else 0

    def values(self, about: About, keys: Collection[str]) -> dict[str, int]:
        """The values, with their counts, under any of `keys`. Only the first some hundred are given."""
        if self._sieve and not (keys := self._sieve.passed(about, keys)):
            return {}
        marks = ",".join("?" * len(keys))
        query = f"SELECT value, count FROM facts WHERE about = ? AND key IN ({marks}) AND count > 0 LIMIT ?"
        return dict(self._rows(query, about, *keys, _MOST_VALUES))

    def near(self, domain: Domain) -> list[str]:
        """The known domains that `domain` may resemble. Mail links to the same few again and again."""
        if (found := self._near.get(domain.host)) is None:
            found = shortlist(domain, self.values(About.LOOKS, search_keys(domain)))
            if len(self._near) >= _MOST_REMEMBERED:
                self._near.clear()
            self._near[domain.host] = found
        return found

    def keys(self, about: About) -> dict[str, int]:
        """Every key, with the number of its values."""
        return dict(self._rows("SELECT key, count(*) FROM facts WHERE about = ? AND count > 0 GROUP BY key", about))

    def add(self, facts: Iterable[Fact], times: int = 1) -> None:
        self._near.clear()
        self._database.executemany(
            "INSERT INTO facts VALUES (?1, ?2, ?3, max(?4, 0)) ON CONFLICT DO UPDATE SET count = max(count + ?4, 0)",
            ((*fact, times) for fact in facts),
        )

    @property
    def marks(self) -> list[Mark]:
        """Oldest first."""
        return [Mark(*row) for row in self._rows("SELECT * FROM marks ORDER BY rowid")]

    def replace_marks(self, marks: Iterable[Mark]) -> None:
        self._database.execute("DELETE FROM marks")
        self._database.executemany("INSERT OR REPLACE INTO marks VALUES (?, ?, ?, ?, ?, ?, ?)", marks)

    def _rows(self, query: str, *parameters: object) -> list[Any]:
        with self._lock:
            return self._database.execute(query, parameters).fetchall()
