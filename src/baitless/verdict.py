"""What a scan returns."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

Outcome = Literal["phishing", "suspicious", "legitimate", "unscanned"]


@dataclass(frozen=True, slots=True)
class Reason:
    """One true statement behind a verdict. `code` is stable; `text` is for people and may quote mail."""

    code: str
    text: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Verdict:
    """The answer for one message. `score` runs from 0 to 1, and is None when the message is `unscanned`."""

    source: str = ""
    verdict: Outcome
    score: float | None
    reasons: tuple[Reason, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def unscanned(cls, note: str, source: str = "") -> "Verdict":
        return cls(source=source, verdict="unscanned", score=None, notes=(note,))

    def to_dict(self) -> dict[str, Any]:
        """The fields of `baitless scan --json`."""
        return asdict(self)
