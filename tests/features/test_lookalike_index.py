from random import Random

import pytest

from baitless.features.domains import domain_of
from baitless.features.lookalikes import Likeness, index_keys, likeness, may_be_chance, search_keys, shortlist


@pytest.mark.parametrize(
    ("host", "original", "alone", "posing"),
    [
        ("rnail.halvorsen-stee1.com", "halvorsen-steel.com", "SAME", "SAME"),
        ("halvorsen-steel.com.host.org", "halvorsen-steel.com", "SAME", "SAME"),
        ("enrno.com", "enron.com", "SLIP", "SLIP"),
        ("halvorsen-steel.co.uk", "halvorsen-steel.com", "KIN", "KIN"),
        ("dell-billing.com", "dell.com", "KIN", "KIN"),
        ("halvorsen-marine.com", "halvorsen-steel.com", "NONE", "KIN"),
        ("tux.com", "txu.com", "NONE", "SLIP"),
        ("mail.enron.com", "enron.com", "NONE", "NONE"),
        ("192.0.2.1", "enron.com", "NONE", "NONE"),
    ],
)
def test_likeness(host, original, alone, posing):
    found = [likeness(domain_of(host), domain_of(original), is_posing=each).name for each in (False, True)]
    assert found == [alone, posing]


@pytest.mark.parametrize(
    ("host", "original", "is_chance"),
    [
        ("nordbi.com", "nordby.com", True),
        ("valenordby.com", "nordby.com", True),
        ("kestralsaft.com", "kestrelsoft.com", True),
        ("kestralsoft.com", "kestrelsoft.com", False),
        ("mykestrelsoft.com", "kestrelsoft.com", False),
        ("nordby-billing.com", "nordby.com", False),
        ("n0rdby.com", "nordby.com", False),
    ],
)
def test_some_names_are_near_others_by_chance(host, original, is_chance):
    assert may_be_chance(domain_of(host), domain_of(original)) == is_chance


def test_the_index_finds_every_single_slip_and_added_word():
    chance, letters = Random(0), "abcdefghjkopqstuxyz"  # None of these looks like another.
    for _ in range(300):
        name = "".join(chance.choices(letters, k=chance.randint(5, 14)))
        at, letter = chance.randrange(len(name) - 1), chance.choice(letters)
        head, tail = name[:at], name[at + 1 :]
        swapped = head + tail[0] + name[at] + tail[1:]
        original = domain_of(f"{name}.com")
        for label in (
            head + tail,
            head + letter + tail,
            head + letter + name[at:],
            swapped,
            f"my{name}",
            f"{name}-inc",
        ):
            domain = domain_of(f"{label}.net")
            assert likeness(domain, original) > Likeness.NONE
            assert index_keys(original).intersection(search_keys(domain)), (label, name)
            assert shortlist(domain, ["wwwwwwww.org", original.site]) == [original.site]
