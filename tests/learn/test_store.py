from baitless.bundle import Bundle, write_bundle
from baitless.detector.correspondents.sieve import Sieve
from baitless.detector.correspondents.store import CORRESPONDENTS, About, Correspondents, Fact
from baitless.features.domains import domain_of


def test_the_sieve_passes_every_key_that_it_holds_and_few_others():
    held, others = ([f"{word}{number}.example" for number in range(5000)] for word in ("bücher", "other"))
    sieve = Sieve.of((1, key) for key in held)
    assert sieve.passed(1, held) == held
    assert len(sieve.passed(1, others)) < 200
    assert len(sieve.passed(2, held)) < 200
    assert Sieve.of([]).passed(1, held) == []


def test_a_stored_sieve_still_reads():
    sieve = Sieve(bytes.fromhex("90002800000000"))
    assert sieve.passed(1, ["example.com", "example.org"]) + sieve.passed(9, ["bücher"]) == ["example.com", "bücher"]


def test_what_a_later_run_adds_is_found(tmp_path):
    known, parties = None, ("halvorsen.com", "kestrelsoft.com")
    for party in parties:
        growing = Correspondents.to_extend(known)
        assert growing.near(domain_of(f"my{party}")) == []
        growing.add([Fact(About.PARTY, party), Fact(About.LOOKS, party.removesuffix(".com"), party)])
        assert growing.near(domain_of(f"my{party}")) == [party]
        files = {**Bundle.open().files, CORRESPONDENTS: growing.to_bytes()}
        known = Correspondents.load(write_bundle(tmp_path / party, Bundle.open().info, files))
    assert [known.count(About.PARTY, party) for party in (*parties, "other.com")] == [1, 1, 0]
