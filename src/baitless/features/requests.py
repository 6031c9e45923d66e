"""What a message's words plainly ask for: money, a change of bank details, haste or secrecy.

An honest invoice asks for the same, so none of this counts against a message unless its sender is in doubt.
"""

import re
from dataclasses import dataclass
from functools import cache

from baitless.features.normalise import simplify
from baitless.mail.forwards import above_quote
from baitless.mail.message import Message

_READ_CHARACTERS = 3000
_SEARCHED_CHARACTERS = 20_000
_MAX_FILES = 4
_OPENER_WORDS = 16
_MAX_ACCOUNTS = 20
# An account is known by its last digits, which its IBAN and its national form share.
_ACCOUNT_DIGITS = 8
_QUOTED_LINE = re.compile(r"^>.*", re.M)
_IBAN = re.compile(r"[A-Z]{2}\d\d(?<!\w.{4})[ \xa0-]?[A-Z\d]{4}(?:[ \xa0-]?(?=[A-Z]{0,3}\d)[A-Z\d]{1,4}){2,7}(?!\w)")
_LEAST_IBAN_CHARACTERS = 15
_NUMBERED = re.compile(
    r"\b(?:account|acct|a/c|konto|kontonummer|compte|cuenta|conta|conto|rekening|rekeningnummer|clabe|bankgiro)\b"
    r"(?:\W{0,3}(?:number|numero|num|no|nr|is|ist)\b){0,2}\W{0,4}(\d(?:[ .-]?\d){6,21})"
)
_AMOUNT = re.compile(r"(?:[$€£]|\b(?:eur|usd|gbp|chf)) ?\d[\d.,]{2}|\d\d ?(?:€|(?:euros?|eur|usd|gbp|chf)\b)")
_BANK_CODE = re.compile(
    r"\b(?:routing|aba|sort.code|bsb|swift|bic|ifsc|transit|blz|bankgiro|clabe|bank|banco|banque)\b"
)

# Each table has a row each for English, German, French, Spanish and Portuguese, Italian, Dutch, and Scandinavian.
_MONEY = (
    "pay paid payment* payable invoice* remit* payroll salary paycheck wages overdue funds refund* wire_transfer* "
    "bank_transfer* bank_details outstanding_balance aging_report",
    "zahlung* *rechnung rechnungen überweis* überwiesen gehalt* mahnung*",
    "paiement* facture* virement* règlement salaire*",
    "pago* factura* transferencia* nómina pagamento* fatura* boleto* salário",
    "fattur* bonific* stipendio",
    "betaling* factuur facturen overboeking salaris",
    "faktura* betalning*",
)
_PAY = (
    "(?:please|kindly|you|to|and)_(?:\\w+_)?(?:pay|wire|remit|settle)_(?!attention)\\w+ "
    "(?:make|process|send|arrange|release|initiate|execute|complete|set_up|schedule|handle|need)_(?:\\w+_){0,3}"
    "(?:payment|wire|funds|remittance|deposit|bank_transfer|transfer_of) transfer_(?:the_)?(?:funds|amount|balance|sum)"
    " (?:be|get_\\w+)_(?:paid|wired|settled)",
    "überweise* überwiesen_werden "
    "(?:be)?zahlen_sie begleiche* (?:zahlung|überweisung)_(?:\\w+_){0,6}(?:veranlass|ausführ|vornehm)*",
    "payez réglez virez régler (?:effectue|procéde|faire)*_(?:\\w+_){0,2}(?:virement|paiement|règlement)",
    "pague* transfiera transfira (?:reali[cz]|efect[uú]|efetu|ha[cgz])*_(?:\\w+_){0,2}(?:pago|pagamento|transferencia)",
    "paghi saldare (?:effettu|dispo|esegu)*_(?:\\w+_){0,2}(?:bonifico|pagamento)",
    "betaal overmaken over_te_maken te_voldoen",
    "betala betale",
)
_BANK = (
    "bank(?:ing)?_(?:details|accounts?|information|info|instructions|partner|data) "
    "(?:our|my)_(?:\\w+_)?bank(?:ing)? "
    "(?<=ed_)banks? (?<=ing_)banks iban direct_deposit "
    "(?:payment|remittance|wire|wiring|ach|payroll)_"
    "(?:details|information|info|instructions|account)",
    "(?:die|meine|unsere)_(?:haus)?bank bankverbindung* bankdaten kontodaten bankkonto gehaltskonto kontoverbindung",
    "banque bancaires? rib",
    "banco bancari[oa]s?",
    "banca bancarie",
    "bankrekening* rekeningnummer bankgegevens",
    "kontonummer bankgiro",
)
# Whatever `_BANK` or `_OTHER_ACCOUNT` finds holds one of these, and they are far quicker to look for.
_BANK_STEMS = (
    "bank", "banc", "banq", "iban", "konto", "rekening", "deposit", "account",
    "payment ", "payroll ", "remittance ", "wire ", "wiring ",
)  # fmt: skip
_SHORT_BANK_WORDS = (re.compile(r"ach (?<!\w....)"), re.compile(r"rib\b"))
_NEW = (
    "new different another alternat*",
    "neue*",
    "nouve*",
    "nuev[oa]s? nov[oa]s?",
    "nuov[oaie]",
    "nieuwe?",
    "ny nye nytt nya",
)
_CHANGE = (
    "chang* updat* switch* moved amend* revised replac* instead",
    "geändert* änder* gewechselt aktualisier*",
    "modifi* mise?_à_jour mettre_à_jour",
    "cambi* actualiz* alter[ae][dçr]* mud[aeo]* atualiz*",
    "aggiorn* variazione",
    "gewijzigd* wijzig*",
    "endret ändra*",
)
_OTHER_ACCOUNT = (
    "(?:pay|paid|payments?|paycheck|salary|wages|funds)_(?:\\w+_){0,4}(?:to|into)_(?:\\w+_)?"
    "(?:new|different|another|other|alternat*)_account",
)
_RECORDS = (
    "w.?2s? p60s? (?:aging|ageing|aged_debtors?)_(?:report|list) "
    "(?:payroll|employee|staff)_(?:records|list|data|files?) "
    "(?:list|statement)_of_(?:\\w+_){0,2}(?:open|unpaid|outstanding|overdue)_invoices",
    "offene.?.posten* lohnabrechnungen",
    "balance_âgée factures_impayées",
    "facturas_pendientes faturas_em_aberto",
    "fatture_(?:aperte|scadute)",
    "openstaande_facturen",
)
# Small print warns against the very thing.
_WARNING = (
    "never fraud* scam* beware cyber* unchanged not_(?:\\w+_)?chang* no_change* if_you_receive",
    "nie niemals betrug* unverändert",
    "jamais inchangé*",
    "nunca",
    "mai truff* invariat*",
    "nooit ongewijzigd",
    "aldri*",
)
_GIFT_CARDS = (
    "gift.?cards? (?:itunes|steam|apple|google_play|amazon)_(?:cards?|vouchers?) gift_vouchers?",
    "gutschein* geschenkkarte* guthabenkarte*",
    "cartes?.cadeaux?",
    "tarjetas?_(?:de_)?regalo cart(?:ão|ões).presente vales?.presente",
    "buon[oi]_regalo cart[ae]_regalo",
    "cadeaubon* cadeaukaart*",
    "gavekort presentkort",
)
_PRESSURE = {
    "haste": (
        "urgent* immediately asap right_away as_soon_as_possible today time.sensitive",
        "dringend* sofort umgehend heute",
        "immédiatement aujourd.hui",
        "inmediat* imediat* hoy hoje",
        "subito oggi",
        "vandaag spoed",
        "i.?dag omgående",
    ),
    "secrecy": (
        "(?:keep|kept|strictly|this_is|remain|stay)_(?:\\w+_)?confidential "
        "confidential_(?:matter|task|deal|acquisition) discreet* between_us surprise "
        "(?:not|don.t)_(?:tell|mention|discuss)",
        "vertraulich diskret*",
        "confidentiel discrétion",
        "confidencial discreción sigilo*",
        "riservat[oa]",
        "vertrouwelijk",
    ),
    "no calls": (
        "(?:can.?t|cannot|unable_to|not_able_to|don.t|do_not)_(?:\\w+_){0,2}(?:calls?|talk|phone|speak) "
        "(?:by_)?e.?mail_only only_(?:\\w+_)?by_e.?mail",
        "nicht_telefonieren telefonisch_nicht nur_per_e.?mail",
        "injoignable pas_(?:\\w+_){0,2}(?:appels?|téléphone)",
        "no_puedo_(?:hablar|atender) não_posso_(?:falar|atender)",
        "non_posso_(?:parlare|rispondere)",
        "niet_bellen",
    ),
    "opener": (
        "are_you_(?:at_your_desk|available|around|free|in_the_office|there) (?:have|got)_a_(?:minute|moment|second) "
        "(?:quick|small|a)_(?:favou?r|task|errand) need_you_to",
        "(?:sind_sie|bist_du)_(?:\\w+_)?(?:erreichbar|verfügbar|am_platz|im_büro) gefallen_tun kurz_zeit",
        "(?:êtes.vous|es.tu)_disponible un_service",
        "estás?_disponi* un_favor um_favor",
        "(?:sei|è)_disponibile un_favore",
        "ben_je_(?:\\w+_)?beschikbaar",
    ),
    "another channel": (
        "your_(?:\\w+_)?(?:cell|mobile|whatsapp)(?:_phone)?(?:_number)? text_me",
        "handynummer mobilnummer",
        "(?:votre|ton)_(?:numéro|portable)",
        "[ts]u_(?:móvil|celular|whatsapp) seu_(?:celular|whatsapp)",
        "tuo_cellulare",
        "mobiele_nummer",
    ),
}  # fmt: skip


@dataclass(frozen=True, kw_only=True, slots=True)
class Request:
    names_money: bool = False
    names_an_amount: bool = False
    asks_to_pay: bool = False
    changes_bank: bool = False
    wants_gift_cards: bool = False
    wants_records: bool = False
    """Payroll records, or a list of who owes what."""
    is_bare_opener: bool = False
    """It asks whether the reader is there, and says next to nothing else."""
    pressures: int = 0
    """How many of these it has: haste, secrecy, no calls, a bare opener, a move to another channel."""


def own_words(message: Message) -> str:
    """The text without what it quotes."""
    text = _QUOTED_LINE.sub("", message.text[:_SEARCHED_CHARACTERS])
    return above_quote(text, _SEARCHED_CHARACTERS) or text


def request_of(message: Message) -> Request:
    words, whole = _plain_words(message)
    return Request(
        names_money=_has(_MONEY, whole),
        names_an_amount=_AMOUNT.search(words) is not None,
        asks_to_pay=_has(_PAY, whole),
        changes_bank=_changes_bank(whole),
        wants_gift_cards=_has(_GIFT_CARDS, words),
        wants_records=_has(_RECORDS, words),
        is_bare_opener=len(words.split()) <= _OPENER_WORDS and _has(_PRESSURE["opener"], words),
        pressures=sum(_has(rows, words) for rows in _PRESSURE.values()),
    )


def changes_bank(message: Message) -> bool:
    """`request_of(message).changes_bank`, at a small part of the cost."""
    return _changes_bank(_plain_words(message)[1])


def bank_accounts(message: Message) -> tuple[str, ...]:
    """The last digits of each bank account in the message's own words and files. Check digits are not tested."""
    numbers: list[str] = []
    for text in (own_words(message), *(file.text[:_SEARCHED_CHARACTERS] for file in message.attachments[:_MAX_FILES])):
        lower = text.lower()
        for iban in _IBAN.findall(text):
            is_named = "iban" in lower or not iban.isalnum() or "bank" in lower  # Else it may be a parcel's number.
            numbers += [iban] if sum(map(str.isalnum, iban)) >= _LEAST_IBAN_CHARACTERS and is_named else []
        if (numbered := _NUMBERED.findall(lower)) and _BANK_CODE.search(lower):
            numbers += numbered
    digits = (re.sub(r"\D", "", number) for number in numbers[:_MAX_ACCOUNTS])
    return tuple(sorted({each[-_ACCOUNT_DIGITS:].zfill(_ACCOUNT_DIGITS) for each in digits}))


def _plain_words(message: Message) -> tuple[str, str]:
    """The subject and the sender's own words, and the same with the text of the files."""
    texts = (f"{message.subject}. {own_words(message)}", *(file.text for file in message.attachments[:_MAX_FILES]))
    plain = [" ".join(simplify(text[:_READ_CHARACTERS]).split()) for text in texts]
    return plain[0], " . ".join(plain)


def _changes_bank(text: str) -> bool:
    if not (any(stem in text for stem in _BANK_STEMS) or any(word.search(text) for word in _SHORT_BANK_WORDS)):
        return False
    for bank in _pattern(_BANK).finditer(text):
        before = re.split(r"[.!?] ", text[max(0, bank.start() - 120) : bank.start()])[-1]
        after = re.split(r"[.!?] ", text[bank.end() : bank.end() + 120])[0]
        near = " ".join([*before.split()[-5:], *after.split()[:5]])
        is_new = _has(_NEW, " ".join([*before.split()[-2:], bank[0]]))
        if (is_new or _has(_CHANGE, f"{near} {bank[0]}")) and not _has(_WARNING, before + after):
            return True
    return " account" in text and _has(_OTHER_ACCOUNT, text)


def _has(rows: tuple[str, ...], text: str) -> bool:
    return _pattern(rows).search(text) is not None


@cache
def _pattern(rows: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile(any_word(*rows))


def any_word(*rows: str) -> str:
    """A pattern for any of these words, as `simplify` writes them. * stands for any letters, and _ for a space."""
    words = (simplify(word).replace("*", r"\w*").replace("_", " ") for row in rows for word in row.split())
    return rf"\b(?:{'|'.join(words)})\b"
