from baitless.memo import memoised


def test_only_a_few_short_texts_are_remembered():
    calls = []

    @memoised(entries=2, longest=3)
    def length(text):
        calls.append(text)
        return len(text)

    texts = ["a", "a", "long", "long", "bb", "a", "ccc", "a"]
    assert list(map(length, texts)) == list(map(len, texts))
    assert calls == ["a", "long", "long", "bb", "ccc", "a"]
