import pytest

from baitless.features.requests import bank_accounts, changes_bank, request_of
from baitless.mail.message import Attachment, Message


@pytest.mark.parametrize(
    ("text", "accounts"),
    [
        ("IBAN: GB33 BUKB 2020 1555 5555 55 BIC: BUKBGB22", ("55555555",)),
        ("Sort code 20-20-15, account number 55555555.", ("55555555",)),
        ("iban DE89370400440532013000, or NO93 8601 1117 947", ("11117947", "32013000")),
        ("Routing 021000021\nAcct #: 4839-20114", ("83920114",)),
        ("Your account number is 12345678. VAT NL123456789B01. Parcel JD014600003828000123.", ()),
        ("Thanks.\n> IBAN GB33 BUKB 2020 1555 5555 55", ()),
    ],
)
def test_bank_accounts(text, accounts):
    assert bank_accounts(Message(text=text)) == accounts


def test_an_account_in_an_attached_invoice_is_found():
    invoice = Attachment(name="a.pdf", type="application/pdf", text="IBAN NO9386011117947")
    assert bank_accounts(Message(attachments=(invoice,))) == ("11117947",)


@pytest.mark.parametrize(
    ("text", "is_change"),
    [
        ("Our bank details have changed.", True),
        ("I recently switched banks.", True),
        ("Can my salary go to a different account?", True),
        ("Bitte beachten Sie unsere neue Bankverbindung.", True),
        ("Voici nos nouvelles coordonnées bancaires.", True),
        ("Voici notre nouveau RIB.", True),
        ("Please use the updated ACH\ninstructions.", True),
        ("Here is our revised payment information.", True),
        ("We will never change our bank details by email.", False),
        ("As a new supplier we attach our bank details.", False),
        ("The Bank of England has changed its rate.", False),
    ],
)
def test_a_change_of_bank(text, is_change):
    assert request_of(Message(text=text)).changes_bank == is_change
    assert changes_bank(Message(text=text)) == is_change
