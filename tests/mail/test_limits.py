"""Past a limit, a message is refused or says what was left unread."""

import pytest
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


def test_an_oversized_message_is_refused():
    with pytest.raises(UnreadableError, match="limit of 50 MiB"):
        read_message(b"x" * (MAX_MESSAGE_BYTES + 1))
