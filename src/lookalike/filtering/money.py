"""Split a price such as `15.00 USD`, `$1,249.50` or `19,99 €` into its amount and its currency."""

import re
import unicodedata
from typing import NamedTuple

# ISO 4217, without CUP, which is more often a measure.
_CODES = """
AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF CLP
CNY COP CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR
ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT
MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD
SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV
WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG
"""
_CODES_BY_SIGN = {  # the signs that only one currency has
    "€": "EUR",
    "£": "GBP",
    "₹": "INR",
    "₩": "KRW",
    "₽": "RUB",
    "₺": "TRY",
    "₴": "UAH",
    "₪": "ILS",
    "₫": "VND",
    "฿": "THB",
    "₱": "PHP",
    "₦": "NGN",
    "zł": "PLN",
    "Kč": "CZK",
    "lei": "RON",
    "TL": "TRY",
    "Rp": "IDR",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "HK$": "HKD",
    "S$": "SGD",
    "R$": "BRL",
    "MX$": "MXN",
    "NT$": "TWD",
    "円": "JPY",
    "元": "CNY",
    "원": "KRW",
    "руб": "RUB",
    "лв": "BGN",
    "eur": "EUR",
    "Euro": "EUR",
    "usd": "USD",
    "gbp": "GBP",
    "Fr": "CHF",
    "SFr": "CHF",
}
_CODES_OF_SHARED_SIGNS = {
    "$": {"USD", "CAD", "AUD", "NZD", "SGD", "HKD", "TWD", "MXN", "ARS", "CLP", "COP"},
    "¥": {"JPY", "CNY"},
    "kr": {"SEK", "NOK", "DKK", "ISK"},
    "Rs": {"INR", "PKR", "LKR", "NPR"},
}
_USUAL_CODES = {"$": "USD", "¥": "JPY", "Rs": "INR"}
_CURRENCIES = {code: code for code in (*_CODES.split(), *_CODES_OF_SHARED_SIGNS)} | _CODES_BY_SIGN
THREE_DECIMAL_CURRENCIES = {"BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND"}

_MAX_LENGTH = 40
_MONEY = re.compile(
    r"(?P<minus>-?)(?P<before>[^\d\s.,-]*)(?:(?<=[a-z])\.)? ?"
    r"(?P<amount>-?[.,]?\d(?:[\d.,' ]*\d)?)(?:[.,][-–])? ?(?P<after>[^\d\s.]*)\.?"
)
_LAKH_COMMA = re.compile(r",(?=(?:\d\d,)+\d{3}\b)")  # as in 1,24,999


class Money(NamedTuple):
    """A price's parts."""

    amount: str  # as it is written, with a decimal point or comma
    currency: str  # its ISO code, or a sign such as $ that several currencies share


def split_money(text: str) -> Money | None:
    """Return a price's amount and currency, or None if the text is no number with a currency."""
    if len(text) > _MAX_LENGTH:
        return None
    match = _MONEY.fullmatch(_with_sign_last(unicodedata.normalize("NFKC", text)))
    if not match:
        return None
    signs = [sign for sign in match.group("before", "after") if sign]
    if not signs or not all(sign in _CURRENCIES for sign in signs):
        return None
    currencies = [_CURRENCIES[sign] for sign in signs]
    if not may_be_same_currency(currencies[0], currencies[-1]):
        return None
    amount = match["amount"]
    if _LAKH_COMMA.search(amount):
        amount = amount.replace(",", "")
    return Money(match["minus"] + amount, max(currencies, key=len))


def _with_sign_last(text: str) -> str:
    """Write `12,50 €` for the French `12€50`, and `299 kr` for the Swedish `299:-`."""
    return re.sub(r"(?<=\d):-$", " kr", re.sub(r"(?<=\d)€(\d\d)$", r",\1 €", text))


def same_currency(first: str, second: str) -> bool:
    """Return whether two prices in a column have one currency. Beside `CAD`, a plain `$` is another."""
    return _USUAL_CODES.get(first, first) == _USUAL_CODES.get(second, second)


def may_be_same_currency(first: str, second: str) -> bool:
    """Return whether two currencies may be one, as `$` and `CAD` may."""
    return (
        first == second
        or first in _CODES_OF_SHARED_SIGNS.get(second, ())
        or second in _CODES_OF_SHARED_SIGNS.get(first, ())
    )
