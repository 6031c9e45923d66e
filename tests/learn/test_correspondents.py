"""What a scan makes of a sender, once the site's mail is learned."""

import pytest
from learn.firm_mail import ERIK, FIRM, PAY, PRIYA, codes, mail, report

from baitless.detector.correspondents.traits import name_key
from baitless.detector.policy import Policy
from baitless.detector.scanner import Scanner
from baitless.learn.run import learn

CHAT = "The drawings look fine to me. See you on Thursday."
THREAD = {"In_Reply_To": "<abc123@norvantis.com>"}
KESTREL = "Kestrel Software Billing <billing@kestrelsoft.com>"
IT = "IT Service Desk <it@norvantis.com>"
NOTICE = "Your mailbox password expires today. Sign in to keep it: {}"


@pytest.fixture(scope="module")
def scan(norvantis):
    return Scanner(norvantis).scan


@pytest.fixture(scope="module")
def wary_scan(norvantis):
    """Under these thresholds the model flags everything, so only trust clears a message."""
    return Scanner(norvantis, policy=Policy(suspicious_threshold=1e-12, phishing_threshold=1e-11)).scan


@pytest.mark.parametrize(
    "domain",
    [
        *("halvorsen-steei.com", "halvorsen-stee1.com", "halvorsen-steels.com", "halvrosen-steel.com"),
        *("halvorsensteel.com", "halvorsen-steel.co", "halvorsen-steel-group.com", "halvorsen-billing.com"),
        *("xn--hlvorsen-steel-v1k.com", "halvorsen-steel.com.mail-host.net"),
    ],
)
def test_a_suppliers_lookalike_that_asks_for_money_is_phishing(scan, domain):
    verdict = scan(mail(f"Erik Lund <erik.lund@{domain}>", PAY))
    assert (verdict.verdict, verdict.kind) == ("phishing", "payment")
    assert verdict.reasons[0].text == f"{domain} imitates halvorsen-steel.com, which has written to you 11 times."


@pytest.mark.parametrize(
    ("raw", "code"),
    [
        (
            mail("Tom Becker <tb1984@gmail.com>", "I changed banks. Where do I send the details?"),
            "known_name_new_address",
        ),
        (mail("M. Ellison <me@gmail.com>", PAY), "known_name_new_address"),
        (mail("Halvorsen Steel Accounts <ar.hs@outlook.com>", PAY), "known_name_new_address"),
        (mail(ERIK, PAY, dmarc="", Reply_To="erik.lund@proton.me"), "new_reply_address"),
        (mail("Sales <info@trattoria.it>", "See https://dental-porto.pt/ut/1", **THREAD), "thread_outsider"),
        (mail("Tom Becker <tom.becker@norvantis.net>", "See https://norvantis.net/vpn"), "correspondent_lookalike"),
        (mail(ERIK, PAY), "new_bank_account"),
        (mail(ERIK, "Your invoice: https://ha1vorsen-steel.com/i/7"), "correspondent_lookalike_link"),
        (report(mail("Erik Lund <erik.lund@halvorsen-steei.com>", PAY)), "correspondent_lookalike"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_odd_sender_with_a_request_is_flagged(scan, raw, code):
    verdict = scan(raw)
    assert verdict.verdict != "legitimate"
    assert code in codes(verdict)


@pytest.mark.parametrize(
    "raw",
    [
        mail("Tom Becker <tb1984@gmail.com>", CHAT),
        mail("Jonas Weber <jonas@weber-dach.de>", CHAT),
        mail("Erik Lund <erik.lund@halvorsen-steel.de>", CHAT, **THREAD),
        mail("Erik Lund <erik.lund@halvorsen-steel.de>", "Invoice 9 is due in May. IBAN NO93 8601 1117 947"),
        mail("Sam Hill <sam@hill-surveys.com>", CHAT, **THREAD),
        mail(ERIK, "Invoice 9 is due in May. IBAN NO9386011117947"),
        mail(ERIK, CHAT, Reply_To="sales@halvorsen-steel.com"),
        mail("Erik Lund <no-reply@sharepointonline.com>", CHAT, Reply_To=ERIK),
    ],
    ids=range(8),
)
def test_honest_mail_from_a_new_address_is_legitimate(scan, raw):
    assert scan(raw).verdict == "legitimate"


@pytest.mark.parametrize(
    ("raw", "is_cleared"),
    [
        (mail(IT, NOTICE.format("https://sso.norvantis.com/password")), True),
        (mail(IT, NOTICE.format("https://sso.norvantis.com/password"), dmarc=""), True),
        (mail(IT, NOTICE.format("https://sso.norvantis.com/password"), dmarc="fail"), False),
        (mail(IT, NOTICE.format("https://sso-keep.com/norvantis")), False),
        (mail(IT, NOTICE.format("https://sso.norvantis.com/password"), Reply_To="it@gmail.com"), False),
        (mail(KESTREL, "Your invoice is unpaid. Pay now: https://pay.ledgerline.io/kestrel/999"), True),
        (mail(KESTREL, "Your invoice is unpaid. Pay now: https://pay.ledgerline.io/kestrel/999", dmarc=""), False),
        (mail(KESTREL, "Your invoice is unpaid. Pay now: https://track.brightwater-freight.com/1"), False),
        (mail(ERIK, NOTICE.format("https://another.sharepoint.com/:f:/s/sales/Eq7")), False),
        (mail(ERIK, "Buy five gift cards for me, and send the codes."), False),
        (mail("Ines Costa <ines@costa-cranes.pt>", CHAT), False),
    ],
    ids=range(11),
)
def test_only_a_confirmed_correspondent_with_nothing_new_is_cleared(wary_scan, raw, is_cleared):
    verdict = wary_scan(raw)
    assert (verdict.verdict == "legitimate", "known_correspondent" in codes(verdict)) == (is_cleared, is_cleared)


def test_a_confirmed_firms_calm_invoice_is_never_phishing(wary_scan):
    text = "Here is invoice 1. Please pay it within 30 days to IBAN PT50 0002 0123 1234 5678 9015 4."
    senders = ("Ines Costa <ines@costa-cranes.pt>", ERIK)
    assert [wary_scan(mail(sender, text)).verdict for sender in senders] == ["suspicious"] * 2
    assert [wary_scan(mail(sender, text, dmarc="")).verdict for sender in senders] == ["phishing"] * 2


@pytest.fixture(scope="module")
def copied_in(tmp_path_factory):
    """A site whose one message came from a supplier, with copies to others."""
    folder = tmp_path_factory.mktemp("copied")
    others = "joost@baanzwaar.nl, joost@baan-zwaar.nl, alan@stroudsurveying.com, o.wenzel@gmail.com, tbag@gmail.com"
    (folder / "1.eml").write_bytes(mail(ERIK, CHAT, Cc=f"{others}, {PRIYA}, ida@nordby.com"))
    site = learn([folder / "1.eml"], folder / "site", policy=Policy(own_domains=("norvantis.com",)), jobs=1)
    assert site.correspondents == 1
    return Scanner(site.folder).scan


@pytest.mark.parametrize(
    ("sender", "original"),
    [
        ("alan@stroudsurveylng.com", "stroudsurveying.com"),
        ("office@nord-by.com", "nordby.com"),
        ("o.wenzel7@outlook.com", "o.wenzel@gmail.com"),
        ("tbag2@gmail.com", "tbag@gmail.com"),
    ],
)
def test_someone_who_was_only_copied_in_can_be_imitated(copied_in, sender, original):
    verdict = copied_in(mail(sender, PAY))
    assert verdict.verdict != "legitimate"
    assert verdict.reasons[0].text.endswith(f" {original}, which appears in your mail.")
    assert copied_in(mail(sender, CHAT)).verdict == "legitimate"


@pytest.mark.parametrize("sender", ["o.wenzel@gmail.com", "joost@baan-zwaar.nl", "tbag@outlook.com", "jo@norby.com"])
def test_being_copied_in_makes_no_one_an_impostor(copied_in, sender):
    assert {"correspondent_lookalike", "known_name_new_address"}.isdisjoint(codes(copied_in(mail(sender, PAY))))


def test_a_name_is_the_same_however_it_is_written():
    assert len({name_key(each) for each in ("Jörg Müller", "Mueller, Joerg A.", "Dr JÖRG MU11ER (CEO)")} - {""}) == 1
    assert name_key("IT Service Desk") == name_key("Jörg") == ""


def test_a_flagged_message_says_that_its_sender_or_link_is_new(wary_scan):
    assert "first_time_sender" in codes(wary_scan(mail("Ines Costa <ines@costa-cranes.pt>", CHAT)))
    assert "new_link" in codes(wary_scan(mail(ERIK, "See https://elsewhere.org/a")))


def test_the_firms_cases(norvantis):
    scanner = Scanner(norvantis, policy=Policy.from_file(FIRM / "policy.toml"))
    verdicts = {path.stem: scanner.scan(path.read_bytes()).verdict for path in FIRM.glob("*.eml")}
    # A supplier's real change of bank looks just like one from its stolen mailbox.
    assert verdicts.pop("good-supplier-bank-change") == "suspicious"
    wrong = [name for name, verdict in verdicts.items() if (verdict == "legitimate") != name.startswith("good")]
    assert wrong == []
