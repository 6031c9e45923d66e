"""A guess at the language of mail that does not state one."""

from functools import cache
from typing import Any

# Offered all the 140 languages it knows, the identifier takes terse English for Latin or Nigerian Pidgin.
_LANGUAGES = "ar cs da de el en es fi fr he hi hu id it ja ko nl no pl pt ro ru sv th tr uk vi zh"
_FEWEST_LETTERS = 30
_READ_CHARACTERS = 500


@cache
def _identifier() -> Any:
    from py3langid import langid

    identifier = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
    identifier.set_languages(_LANGUAGES.split())
    return identifier


def guess_language(text: str) -> str:
    """An ISO 639-1 code, or "" when `text` is too short to tell."""
    words = (word for word in text[: 8 * _READ_CHARACTERS].split() if "/" not in word and "@" not in word)
    sample = " ".join(words)[:_READ_CHARACTERS]
    if sum(map(str.isalpha, sample)) < _FEWEST_LETTERS:
        return ""
    return str(_identifier().classify(sample)[0])
