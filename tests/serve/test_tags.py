import email
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from serve.sample_mail import FORGED_HEADERS, PLAIN, mail

from baitless.serve import tags
from baitless.verdict import Reason, Verdict

QUICK = settings(derandomize=True, max_examples=100, deadline=None, database=None)
PHISHING = Verdict(verdict="phishing", score=0.9876543210123, reasons=(Reason("block_list", "Blocked."),))
BREAKS = ["\n", "\r", "\r\n", "\0", "\x0b", "\x85", "\u2028", "\ud800", "X-Evil: 1", ": ", "é"]
odd_text = st.lists(st.sampled_from(BREAKS) | st.text(max_size=5), max_size=8).map("".join)


@QUICK
@given(odd_text, odd_text)
def test_no_reason_or_note_can_add_a_header(code, text):
    verdict = Verdict(verdict="phishing", score=1.0, reasons=(Reason(code, text),), notes=(text,))
    for _, value in tags.own_headers(verdict) + tags.spam_headers(verdict):
        assert re.fullmatch(r"[ -~]+", value)
    in_exim = email.message_from_string(f"X-Spam-Report: {tags.report(verdict)}\nbody")
    assert in_exim.keys() == ["X-Spam-Report"]
    assert in_exim.get_payload() == "body"
    assert re.fullmatch(r"[ -~\n]+", tags.report(verdict))


@QUICK
@given(st.lists(st.sampled_from([b"\n", b"\r\n", b"\r", b" ", b"A: b", b"From ", b"\0"]) | st.binary(max_size=4)))
def test_tagging_only_inserts_our_lines(pieces):
    raw = b"".join(pieces)
    tagged = b"".join(tags.tag_message(raw, PHISHING))
    assert re.sub(rb"(?m)^X-(Spam|Baitless)-.*\n", b"", tagged) == raw


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_forged_headers_go_and_the_rest_stays(newline):
    quoted = "X-Baitless-Verdict: legitimate"
    forged = mail(body=quoted, headers=FORGED_HEADERS + "X-Spam-Flag : NO\n").replace(b"\n", newline)
    head, body = tags.tag_message(forged, PHISHING)
    assert (head + body).endswith(mail(body=quoted).replace(b"\n", newline))
    parsed = email.message_from_bytes(head)
    assert parsed.get_all("X-Baitless-Verdict") == ["phishing"]
    assert parsed.get_all("X-Baitless-Score") == ["0.9876543210123"]
    assert parsed.get_all("X-Spam-Flag") == ["YES"]
    assert head.count(b"\n") == head.count(newline)


@pytest.mark.parametrize("first", [b"From a@example.org Mon Jun  2 09:00:00 2025\n", b" , allow_list\n"])
def test_what_must_stay_first_does(first):
    assert tags.tag_message(first + PLAIN, PHISHING)[0].startswith(first + b"X-Spam-Checker-Version: ")


def test_only_phishing_reaches_the_required_points():
    def points(outcome, score):
        return tags.points(Verdict(verdict=outcome, score=score))

    assert [points("legitimate", 1), points("suspicious", 0), points("suspicious", 1)] == [2.4, 2.5, 4.9]
    assert [points("phishing", 0), points("phishing", 1), points("unscanned", None)] == [5.0, 10.0, 0.0]


def test_headers_fit_on_a_line_however_many_reasons():
    verdict = Verdict(verdict="phishing", score=1.0, reasons=tuple(Reason(f"{n}" * 99, "") for n in range(99)))
    assert max(map(len, tags.tag_message(PLAIN, verdict)[0].splitlines())) < 998
