"""Whether a domain is made to be taken for another: a brand's, a site's own, or a correspondent's."""

from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import lru_cache

from baitless.features.domains import Domain, table
from baitless.features.normalise import simplify

_CONFUSED = (("rn", "m"), ("vv", "w"), ("0", "o"), ("1", "l"), ("i", "l"), ("3", "e"), ("5", "s"), ("4", "a"))
_ROLES = "secure", "security", "support", "login", "verify", "account", "service", "online", "my"
# Shorter names are one slip away from too many honest ones.
_LEAST_LETTERS_FOR_TYPOS = 6
_LEAST_LETTERS_FOR_TWO_TYPOS = 10
_LEAST_LETTERS_INSIDE = 5
_MOST_LETTERS_BY_CHANCE = 8


class Likeness(IntEnum):
    """How nearly one domain passes for another."""

    NONE = 0
    KIN = 1
    """Another suffix, or a word added or dropped. Firms name their own sister domains in this way too."""
    SLIP = 2
    """A letter added, dropped, changed or swapped, or a hyphen."""
    SAME = 3
    """Only letters that look alike differ, or the whole name stands in front, as in example.com.host.example."""


def shape(name: str) -> str:
    """`name` as the eye takes it: letters and digits that look alike are made the same."""
    name = simplify(name)
    for written, read in _CONFUSED:
        name = name.replace(written, read)
    return name


def names_in(domain: Domain) -> Iterator[str]:
    """The shapes of the names that a reader may see in a host, such as "paypal" in "paypa1-login.example"."""
    for label in simplify(domain.unicode).split(".")[: -domain.suffix.count(".") - 1]:
        for word in (label.replace("-", ""), *label.split("-")):
            bare = (word.removeprefix(role).removesuffix(role) for role in _ROLES)
            yield from map(shape, dict.fromkeys((word, word.rstrip("0123456789"), *bare)))


def passes_for(domain: Domain, original: Domain) -> bool:
    """Whether `domain` looks like `original`, is one slip from it, or has it in front, as example.com.host.example."""
    from rapidfuzz.distance import OSA

    seen, wanted = shape(domain.unicode), shape(original.unicode)
    tail = ".".join(seen.split(".")[-wanted.count(".") - 1 :])
    slips = int(len(original.host.partition(".")[0]) >= _LEAST_LETTERS_FOR_TYPOS)
    return OSA.distance(tail, wanted) <= slips or "." in f".{seen}".partition(f".{wanted}.")[2]


def likeness(domain: Domain, original: Domain, *, is_posing: bool = False) -> Likeness:
    """How nearly `domain` passes for the site `original`.

    Honest short names are one slip apart too. That counts only if the sender `is_posing` as someone at `original`.
    """
    from rapidfuzz.distance import OSA

    if domain.site == original.site or not (domain.label and original.label):
        return Likeness.NONE
    if domain.label == original.label:
        return Likeness.KIN
    name, wanted = name_of(domain), name_of(original)
    if not is_posing and original.label in table("generic-words"):
        return Likeness.NONE
    if not is_posing and len(wanted) < _LEAST_LETTERS_INSIDE:
        return Likeness.KIN if wanted in (name, _first_word(domain)) and len(wanted) > 2 else Likeness.NONE
    if f".{shape(original.unicode)}." in f".{shape(domain.unicode)}.":
        return Likeness.SAME
    # Both are measured, since a swap that brings r and n together changes the shape by more than one slip.
    slips = min(OSA.distance(name, wanted), OSA.distance(domain.label, original.label))
    if slips <= max(_slips(len(wanted)), 1):
        return Likeness.SLIP
    has_it = name.startswith(wanted) or name.endswith(wanted) or wanted in _labels_in_front(domain)
    # As in halvorsen-billing or halvorsen for halvorsen-steel. Unrelated firms share a first word too.
    keeps_start = is_posing and len(_first_word(domain)) > 3 and wanted.startswith(_first_word(domain))
    keeps_word = is_posing and name.startswith(_first_word(original))
    return Likeness.KIN if has_it or keeps_start or keeps_word else Likeness.NONE


def may_be_chance(domain: Domain, original: Domain) -> bool:
    """Whether a `likeness` is one that any new name has to some among thousands: short, buried, or two slips off."""
    from rapidfuzz.distance import OSA

    name, wanted = name_of(domain), name_of(original)
    if name == wanted and domain.suffix == original.suffix and len(wanted) > 3 and not domain.label.isalpha():
        return False  # Only a hyphen, or a digit for a letter, sets it apart.
    if len(domain.label) <= _MOST_LETTERS_BY_CHANCE:
        return True
    if wanted in shape(domain.unicode).replace("-", ""):
        return len(wanted) <= _MOST_LETTERS_BY_CHANCE and domain.label.isalpha() and domain.host == domain.site
    return min(OSA.distance(name, wanted), OSA.distance(domain.label, original.label)) > 1


def index_keys(original: Domain) -> set[str]:
    """What to file a site under. A domain that is one slip from it, or kin to it, has one of these in `search_keys`."""
    name = name_of(original)
    return {name, *(_ends(name, len(name)) if _slips(len(name)) > 1 else _less_a_letter(original))}


def search_keys(domain: Domain) -> list[str]:
    name = name_of(domain)
    keys = [name, _first_word(domain), *_labels_in_front(domain)]
    for length in range(_LEAST_LETTERS_INSIDE, len(name)):
        keys += name[:length], name[-length:]
    for length in range(max(len(name) - 2, _LEAST_LETTERS_FOR_TWO_TYPOS), len(name) + 3):
        keys += _ends(name, length)
    return keys + _less_a_letter(domain) if len(name) <= _LEAST_LETTERS_FOR_TWO_TYPOS else keys


def shortlist(domain: Domain, sites: Collection[str]) -> list[str]:
    """Those of `sites` that are worth asking `likeness` about. It costs a small part of what that does."""
    from rapidfuzz.distance import OSA

    if not sites:
        return []
    name, host = name_of(domain), shape(domain.unicode).replace("-", "")
    shapes = shape("\0".join(sites)).replace("-", "").split("\0")
    return [
        site
        for site, written in zip(sites, shapes, strict=False)
        if (wanted := written.partition(".")[0]) in host
        or min(OSA.distance(name, wanted), OSA.distance(domain.label, site.partition(".")[0])) <= _slips(len(wanted))
        or "xn--" in site
    ]


@lru_cache(maxsize=256)
def name_of(domain: Domain) -> str:
    """The shape of the registered name, without hyphens or suffix."""
    return shape(domain.unicode.split(".")[-domain.site.count(".") - 1]).replace("-", "")


def _labels_in_front(domain: Domain) -> list[str]:
    if domain.host == domain.site:
        return []
    return [shape(label).replace("-", "") for label in domain.unicode.split(".")[: -domain.site.count(".") - 1][-8:]]


def _first_word(domain: Domain) -> str:
    return shape(domain.label.partition("-")[0]) or domain.label


def _slips(letters: int) -> int:
    return (letters >= _LEAST_LETTERS_INSIDE) + (letters >= _LEAST_LETTERS_FOR_TWO_TYPOS)


def _less_a_letter(domain: Domain) -> list[str]:
    """Two short names that are one slip apart are the same once a letter is taken from one, or from each."""
    name = domain.unicode.split(".")[-domain.site.count(".") - 1].replace("-", "")
    return shape(" ".join(name[:at] + name[at + 1 :] for at in range(len(name)))).split() if len(name) > 3 else []


def _ends(name: str, length: int) -> list[str]:
    """One slip in a name of `length` letters leaves one of its ends as it was."""
    kept = (length - 1) // 2
    return [f"{name[:kept]}>{length}", f"{length}<{name[-kept:]}"]
