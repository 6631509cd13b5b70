"""Tells by a field's name whether its value is a secret."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These are searched in the name's letters alone, because `user[password]` may as well be `userpassword`.
_SECRET = re.compile(
    r"passw(?:or)?d|passwort|passphrase|passcode|kennwort|wachtwoord|motdepasse|contrase|secret(?!ar|ion)|credential"
    r"|(?:api|access|private|auth|app|client|consumer|session|license|licence|encryption|signing|master)key"
    r"|(?:auth|authorization|authentication|authenticator|verification|verify|confirmation|security|access|sms"
    r"|recovery|backup|reset|login|device|onetime|twofactor)code|codeverifier|securityanswer|seedphrase|mnemonic"
    r"|sess(?:ion)?id$|samlresponse|assertion$|[cx]srf|captcharesponse|socialsecurity"
    r"|creditcard$|(?:card|cc)(?:number|num|no|code)$|(?:account|routing)number|^(?:user|new|old|login)pass$"
)
_SECRET_WORDS = frozenset(
    {"pass", "pwd", "pw", "psw", "pswd", "mdp", "senha", "otp", "totp", "cvv", "cvc", "csc", "ssn", "iban", "jwt"}
)
_SECRET_LAST_WORDS = frozenset({"auth", "authorization", "bearer", "cookie", "cookies", "pin", "mfa"})
# A token that says where a list goes on opens nothing, and replay tells the list's pages apart by it.
_PLACE_IN_LIST = re.compile(r"(?:page|paging|pagination|next|prev|previous|continuation|cursor|scroll|sync|skip)token$")
_SECOND_FACTOR = re.compile(r"(?:2|m)fa[\W_]?code|pin[\W_]code", re.IGNORECASE)
_ONE_TIME_CODE = re.compile(r"\d{3}[ -]?\d{3,5}")
_CARD_NUMBER = re.compile(r"[2-6](?:[ -]?\d){12,18}")
_LONGEST_NAME = 200


def is_secret(name: str, value: str = "") -> bool:
    """Some names, such as `code`, are secret only with a value of a certain shape."""
    is_always, last_word = _judge(name[-_LONGEST_NAME:])
    if last_word == "code" and _ONE_TIME_CODE.fullmatch(value):
        return is_always or name.lower() == "code"
    return is_always or (last_word in ("number", "card", "cc", "pan") and bool(_CARD_NUMBER.fullmatch(value)))


@lru_cache(maxsize=4096)
def _judge(name: str) -> tuple[bool, str]:
    words = [word.lower() for word in _WORD.findall(name)] or [""]
    letters = "".join(words)
    is_token = letters.endswith(("token", "tokenvalue")) and not _PLACE_IN_LIST.search(letters)
    has_word = words[-1] in _SECRET_LAST_WORDS or not _SECRET_WORDS.isdisjoint(words)
    return is_token or has_word or bool(_SECRET.search(letters) or _SECOND_FACTOR.search(name)), words[-1]
