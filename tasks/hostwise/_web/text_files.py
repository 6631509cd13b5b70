"""The encoding of a file that a user has saved, and that declares none. chardet finds it."""

import logging
import re

from hostwise._errors import UsageError
from hostwise._web.charset import UNICODE

log = logging.getLogger("hostwise")

_COMMON = ("cp1252", "cp1251", "cp932", "gb18030", "big5hkscs", "cp949")
# A few words often fit one of these by chance. They are only suggested, and keep a common one from a false win.
_RARE = ("cp1250", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "koi8-r", "euc_jis_2004")
_CLOSE_SCORE = 0.85  # as a share of the best
_ASCII = bytes(range(128))
_CELL = re.compile(rb".[^\t\r\n\x1a,;/]*", re.DOTALL)


def is_plain_ascii(data: bytes) -> bool:
    """Such bytes need no guess. `isascii` alone also passes the zero bytes of UTF-16."""
    return data.isascii() and data.count(0) < 2


def encoding_of(sample: bytes, name: str, advice: str) -> str:
    """Raises `UsageError` if the guess is unsure. `advice` tells the user how to make it needless."""
    if is_plain_ascii(sample):
        return "utf-8"
    import chardet  # takes tens of milliseconds, and most processes never need it

    # A list is mostly URLs, which would drown out the few words that show its encoding.
    words = b"".join(cell for cell in _CELL.findall(sample) if not is_plain_ascii(cell))
    among = (*UNICODE, *_COMMON, *_RARE)
    guesses = chardet.detect_all(words, ignore_threshold=True, include_encodings=among, compat_names=False)
    least = _CLOSE_SCORE * guesses[0]["confidence"]
    close = [encoding for guess in guesses if guess["confidence"] >= least and (encoding := guess["encoding"])]
    if not close:
        raise UsageError("this is a binary file, not text: save it as UTF-8 text")
    # Unlike the others, UTF-16 and UTF-32 would spoil the ASCII that was left out, as in a file that `>>` added to.
    if close[0].startswith("utf-8") or (close[0] in UNICODE and len(words) > len(sample) / 2):
        return close[0]
    # One stray byte rules UTF-8 out for chardet, and its next guess would garble every other accent.
    if len(words.decode("utf-8", "ignore").encode().translate(None, _ASCII)) > len(words.translate(None, _ASCII)) * 0.6:
        raise UsageError(f"it is mostly UTF-8, but not all of it: {advice}")
    # The guess is sure if all that score well give the same text.
    texts = {words.decode(encoding, "replace") for encoding in close}
    for encoding in _COMMON:
        if texts == {words.decode(encoding, "replace")}:
            log.warning("%s is not UTF-8, and is read as %s. If that is wrong, %s", name, encoding, advice)
            return encoding
    raise UsageError(f"it is not UTF-8, or not all of it, and could be {' or '.join(close[:3])}: {advice}")
