"""Byte-level BPE, so that no script is unknown."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from baitless.bundle import SpecialTokens
from baitless.memo import memoised

CONTROL_TOKENS = ("[PAD]", "[CLS]", "[SEP]", "[MASK]")
# Short runs only: long ones would spend the vocabulary on rules, tracking numbers and base64.
_PIECES = r" ?[\p{L}\p{M}]{1,32}| ?\p{N}{1,3}| ?[^\s\p{L}\p{M}\p{N}]{1,8}|\s{1,8}"
# No piece spans the gap before a space, so the words on either side can be encoded apart.
_BEFORE_A_WORD = re.compile(r"(?= )(?<=\S)")
_PLAIN_WORD, _BYTE_LEVEL_SPACE = re.compile(" ?[A-Za-z]{1,32}"), "\u0120"


def _pre_tokenizer() -> pre_tokenizers.PreTokenizer:
    return pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_PIECES), behavior="isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )


class MailTokenizer:
    """A `tokenizers` tokenizer that mail cannot steer: a literal "[PAD]" in a message is ordinary text."""

    def __init__(self, tokenizer: Tokenizer, special: SpecialTokens | None = None) -> None:
        # This switch is not saved in tokenizer.json, so it is set on every load.
        tokenizer.encode_special_tokens = True
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.raw = tokenizer
        self.special = special or SpecialTokens()
        # A pretrained model's tokenizer may read a word differently in company.
        self._words_are_apart = tokenizer.normalizer is None and repr(tokenizer.pre_tokenizer) == repr(_pre_tokenizer())
        self._ids_of = memoised(entries=30_000, longest=30)(self._encode_new)

    @classmethod
    def load(cls, path: Path, special: SpecialTokens | None = None) -> "MailTokenizer":
        return cls(Tokenizer.from_file(str(path)), special)

    @classmethod
    def train(cls, texts: Iterable[str], vocab_size: int) -> "MailTokenizer":
        """Learn up to `vocab_size` entries; a small corpus gives fewer."""
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = _pre_tokenizer()
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=vocab_size,
            min_frequency=2,
            special_tokens=list(CONTROL_TOKENS),
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(texts, trainer)
        special = SpecialTokens()
        tokenizer.post_processor = processors.TemplateProcessing(
            single="[CLS] $A [SEP]", special_tokens=[("[CLS]", special.cls), ("[SEP]", special.sep)]
        )
        return cls(tokenizer)

    @property
    def vocab_size(self) -> int:
        return int(self.raw.get_vocab_size())

    def to_bytes(self) -> bytes:
        """The content of tokenizer.json."""
        return str(self.raw.to_str()).encode()

    def encode(self, text: str) -> list[int]:
        """Token ids, without control tokens. A word that was seen before is looked up, which is far quicker."""
        ids: list[int] = []
        for word in _BEFORE_A_WORD.split(text) if self._words_are_apart else [text]:
            ids += self._ids_of(word)
        return ids

    def _encode_new(self, word: str) -> tuple[int, ...]:
        if self._words_are_apart and _PLAIN_WORD.fullmatch(word):  # One piece, so the model can take it as it is.
            return tuple(token.id for token in self.raw.model.tokenize(word.replace(" ", _BYTE_LEVEL_SPACE)))
        return tuple(self.raw.encode(word, add_special_tokens=False).ids)

    def encode_batch(self, texts: Sequence[str]) -> list[list[int]]:
        """`encode` for many texts, on all cores."""
        return [encoding.ids for encoding in self.raw.encode_batch_fast(list(texts), add_special_tokens=False)]
