"""What `baitless learn` adds to a bundle, and what it needs to find there. Neither file holds any text of a message."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import ArrayLike, NDArray

from baitless.bundle import Bundle
from baitless.errors import BundleError
from baitless.mail.message import Message

FORMAT_VERSION = 1
SITE_LAYER = "site.safetensors"
KNOWLEDGE = "knowledge.safetensors"
MAX_KNOWLEDGE_BYTES = 680_000
_DIGEST_BYTES = 16
_LEVELS = 255

Label = Literal["phishing", "legitimate"]
Floats = NDArray[np.floating[Any]]
_LABELS: tuple[Label, ...] = ("phishing", "legitimate")


def content_digest(message: Message) -> bytes:
    """The same for every delivery of a message, and different once its sender, words, links or files differ."""
    content = [
        [message.from_name, message.from_address, message.reply_to, message.subject, message.has_password_form],
        [message.text.split(), message.hidden_text.split()],
        [[link.url, link.text] for link in message.links],
        [[attachment.name, attachment.type] for attachment in message.attachments],
        [content_digest(attached).hex() for attached in message.attached_messages],
    ]
    return hashlib.sha256(json.dumps(content).encode()).digest()[:_DIGEST_BYTES]


@dataclass(frozen=True)
class SiteLayer:
    """A linear term added to the base model's logit, and the verdicts of corrected messages by `content_digest`."""

    weights: Floats
    bias: float
    corrections: Mapping[bytes, Label] = field(default_factory=dict)

    @classmethod
    def load(cls, bundle: Bundle) -> "SiteLayer | None":
        """None for a bundle that has learned no site's mail."""
        if SITE_LAYER not in bundle:
            return None
        stored = _unpack(bundle, SITE_LAYER, {"weights", "bias", *_LABELS})
        corrections = {digest.tobytes(): label for label in _LABELS for digest in stored[label]}
        return cls(stored["weights"], float(stored["bias"][0]), corrections)

    def to_bytes(self) -> bytes:
        tensors: dict[str, NDArray[Any]] = {"weights": self.weights.astype(np.float64), "bias": np.array([self.bias])}
        for label in _LABELS:
            digests = b"".join(sorted(digest for digest, given in self.corrections.items() if given == label))
            tensors[label] = np.frombuffer(digests, np.uint8).reshape(-1, _DIGEST_BYTES)
        return _pack(tensors)

    def shift(self, features: Floats) -> Floats:
        """What is added to the logit of each row of `features` [..., d]."""
        return np.asarray(features @ self.weights + self.bias)

    def adjust(self, logit: float, features: Floats) -> float:
        return logit + float(self.shift(features))

    def correction(self, message: Message) -> Label | None:
        """The verdict that a person gave this very message, if any."""
        return self.corrections.get(content_digest(message)) if self.corrections else None


@dataclass(frozen=True)
class Knowledge:
    """Mail that the base model knows, as `features` [n, d], its `logits` [n], and whether each is `phishing`."""

    features: Floats
    logits: Floats
    phishing: NDArray[np.bool_]

    @classmethod
    def load(cls, bundle: Bundle) -> "Knowledge":
        if KNOWLEDGE not in bundle:
            raise BundleError(f"the bundle {bundle.folder} cannot learn: it has no {KNOWLEDGE}, which `train` writes")
        stored = _unpack(bundle, KNOWLEDGE, {"levels", "lowest", "step", "logits", "phishing"})
        return cls(stored["levels"] * stored["step"] + stored["lowest"], stored["logits"], stored["phishing"])


def pack_knowledge(features: ArrayLike, logits: ArrayLike, labels: ArrayLike) -> bytes:
    """The file `KNOWLEDGE`, of at most `MAX_KNOWLEDGE_BYTES`: the first rows of each class, at 8 bits a feature.

    `features` and `logits` are as `Scanner.assess` gives them; a label of 1 is phishing.
    """
    values, phishing = np.asarray(features, np.float32), np.asarray(labels) == 1
    width = values.shape[1]
    room = (MAX_KNOWLEDGE_BYTES - 8 * width - 1024) // (width + 5)
    place_in_class = np.where(phishing, np.cumsum(phishing), np.cumsum(~phishing))
    kept = np.sort(np.argsort(place_in_class, kind="stable")[:room])
    values = values[kept]
    lowest = values.min(axis=0)
    step = (values.max(axis=0) - lowest) / _LEVELS
    return _pack(
        {
            "levels": np.rint((values - lowest) / np.where(step > 0, step, 1)).astype(np.uint8),
            "lowest": lowest,
            "step": step,
            "logits": np.asarray(logits, np.float32)[kept],
            "phishing": phishing[kept],
        }
    )


def _pack(tensors: Mapping[str, NDArray[Any]]) -> bytes:
    versioned = {"format_version": np.array([FORMAT_VERSION]), **tensors}
    return safetensors.numpy.save({name: np.ascontiguousarray(tensor) for name, tensor in versioned.items()})


def _unpack(bundle: Bundle, name: str, needed: set[str]) -> dict[str, NDArray[Any]]:
    path = bundle.path(name)
    try:
        tensors = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise BundleError(f"{path} is damaged: {error}") from error
    if "format_version" in tensors and (version := int(tensors["format_version"][0])) > FORMAT_VERSION:
        raise BundleError(
            f"{path} has format version {version}, and this release reads up to {FORMAT_VERSION}: upgrade baitless"
        )
    if missing := sorted(needed - set(tensors)):
        raise BundleError(f"{path} is damaged: it has no {missing[0]}")
    return tensors
