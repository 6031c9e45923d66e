from pathlib import Path

from baitless.corpus.store import Corpus


def test_a_version_1_corpus_still_opens():
    corpus = Corpus.open(Path(__file__).parents[1] / "frozen" / "corpus-v1")
    assert corpus.config.settings_for("trap").mask == ("x",)
    assert sum(map(len, corpus.texts("train"))) == corpus.manifest["characters"]
    found = [
        (each.label, each.weight, each.message.from_address, each.message.links[0].host)
        for each in corpus.records("test")
    ]
    assert found == [
        ("legitimate", 1, "ann@inbox.example", "inbox.example"),
        ("phishing", 0.5, "ann@trap.example", "trap.example"),
    ]
