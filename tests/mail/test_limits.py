"""Past a limit, a message is refused or says what was left unread."""

import pytest
from mail.building import hosts, html
from mail.hostile import HOSTILE

from baitless.mail.limits import MAX_MESSAGE_BYTES
from baitless.mail.reader import UnreadableError, read_message


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_messages(name):
    make, note = HOSTILE[name]
    message = read_message(make())
    assert message.incomplete == bool(note)
    assert note in " ".join(message.notes)
    assert note or message.text.startswith(("Hi", "x"))


def test_a_cut_list_of_recipients_is_noted():
    message = read_message(HOSTILE["10,000 recipients"][0]())
    assert message.notes == (f"only the first {len(message.recipients):,} recipients are listed",)
    assert message.recipients[-1].endswith("@example.com")


def test_one_link_under_many_texts_cannot_crowd_out_another():
    padding = "".join(f'<a href="https://famous.example/">{number}</a>' for number in range(5000))
    assert "thief.example" in hosts(html(f'{padding}<a href="https://thief.example/">Sign in</a>'))


def test_an_oversized_message_is_refused():
    with pytest.raises(UnreadableError, match="limit of 50 MiB"):
        read_message(b"x" * (MAX_MESSAGE_BYTES + 1))
