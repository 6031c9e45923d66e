import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_mail import prose

from baitless.corpus.duplicates import HASHES, find_clusters, near_copies, signature, stack
from baitless.mail.message import Message


def signatures(*texts):
    return stack(b"".join(signature(Message(), text).tobytes() for text in texts))


def test_shared_hashes_estimate_the_share_of_shingles():
    errors = []
    for seed in range(60):
        pair = [(prose(seed) + prose(f"{side}{seed}", words=seed + 1)).replace(" ", "") for side in "ab"]
        one, other = ({text[start : start + 9] for start in range(len(text) - 8)} for text in pair)
        errors.append(np.equal(*signatures(*pair)).mean() - len(one & other) / len(one | other))
    assert np.mean(errors) == pytest.approx(0, abs=0.02)
    assert np.std(errors) < 0.08


def test_a_campaign_is_one_cluster_whatever_its_numbers_case_and_spacing():
    text = prose("campaign")
    texts = [prose(1), f"Order 123 {text}", prose(2), f"ORDER 98765\n{text.replace(' ', '')}", f"Dear Ann, {text}"]
    assert find_clusters(signatures(*texts), 0.7).tolist() == [0, 1, 2, 1, 1]
    assert near_copies(signatures(prose(3), text), signatures(*texts), 0.7).tolist() == [False, True]


def test_terse_messages_are_told_apart_by_their_headers():
    one, other = (Message(subject=subject) for subject in ("Minutes of the board meeting", "Invoice for the roof"))
    assert (signature(one, "see attached") == signature(other, "see attached")).mean() < 0.5


def test_nothing_to_compare():
    assert len(find_clusters(signatures(), 0.7)) == 0
    assert not near_copies(signatures("text"), signatures(), 0.7).any()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.text(st.characters()))
def test_any_text_has_a_signature(text):
    assert signature(Message(subject=text), text).shape == (HASHES,)
