"""Finds bombs and corrupt compression before a body is stored, with as little decoding as will do."""

from hostwise._http.codings import GZIP_MAGIC, BodyOverLimit, CorruptBody, decoded, known_codings
from hostwise._http.cpu import giving_way
from hostwise._http.exchange import Exchange
from hostwise._http.failures import BrokenResponse, too_large
from hostwise._http.spool import Spool
from hostwise._trouble import LocalTrouble

_GZIP_MEMBER_START = GZIP_MAGIC + b"\x08"
_BEST_DEFLATE_RATIO = 1032
_SMALL_ENOUGH_TO_DECODE = 1024


def check(exchange: Exchange, surplus: bytes, *, has_length: bool, may_cut: bool) -> None:
    """Check a body that came whole by HTTP's framing. `surplus` is what came after its declared length."""
    if "transfer-encoding" in exchange.headers and transfer_codings(exchange):
        _undo_transfer_codings(exchange, may_cut)
    if "content-encoding" not in exchange.headers:
        return
    # A body that ends with its connection may be cut anywhere, so its last bytes prove nothing.
    is_framed = has_length or "chunked" in exchange.headers.get("transfer-encoding", "").lower()
    if is_framed and not surplus and _trailer_vouches(exchange):
        return
    try:
        decode_once(exchange, may_cut=may_cut)
    except BrokenResponse:
        if not surplus:
            raise
        # The length was that of the unpacked text, which packing made longer.
        store(exchange.raw_body, surplus)
        decode_once(exchange, may_cut=may_cut)


def is_whole_stream(exchange: Exchange, *, may_cut: bool) -> bool:
    """Whether a body that seems to have broken off is complete by its coding, whatever Content-Length says."""
    try:
        if not exchange.raw_body.size or transfer_codings(exchange) or not known_codings(exchange.coding()):
            return False
        decode_once(exchange, may_cut=may_cut)
    except (BrokenResponse, CorruptBody):
        return False
    return True


def shows_its_end(exchange: Exchange) -> bool:
    """Whether a body that has passed `check` is a compressed stream with its end."""
    if not exchange.raw_body.size:
        return False
    if known_codings(transfer_codings(exchange)):
        return True
    if coding := exchange.coding():
        return bool(known_codings(coding))
    if not (coding := exchange.headers.get("content-encoding", "")):
        return False
    try:
        _decode_and_discard(exchange, coding)  # a packed file, which `check` has left alone
    except (BodyOverLimit, CorruptBody):
        return False
    return True


def decode_once(exchange: Exchange, *, may_cut: bool) -> None:
    if not (coding := exchange.coding()):
        return
    try:
        _decode_and_discard(exchange, coding)
    except (BodyOverLimit, CorruptBody) as error:
        _cut_or_fail(exchange, error, may_cut)


def transfer_codings(exchange: Exchange) -> str:
    """The Transfer-Encoding header, if it names more than the chunks that are gone already."""
    header = exchange.headers.get("transfer-encoding", "")
    return "" if header.lower() in ("chunked", "identity") else header


def store(body: Spool, piece: bytes) -> None:
    try:
        body.write(piece)
    except OSError as error:
        raise LocalTrouble(f"cannot spool a body to disk: {(error.strerror or '').lower()}") from error


def _decode_and_discard(exchange: Exchange, coding: str) -> None:
    for _ in giving_way(decoded(exchange.raw_body.chunks(), coding, exchange.max_body)):
        pass


def _trailer_vouches(exchange: Exchange) -> bool:
    """The usual body is one gzip member, which ends with its unpacked size (RFC 1952 §2.3).

    The last bytes of a stream that was cut are noise, and hardly ever a size that fits.
    """
    body = exchange.raw_body.in_memory()
    if body is None or len(body) <= _SMALL_ENOUGH_TO_DECODE or exchange.headers["content-encoding"] != "gzip":
        return False
    size = int.from_bytes(body[-4:], "little")
    fits = len(body) <= size <= min(exchange.max_body, len(body) * _BEST_DEFLATE_RATIO)
    return fits and body.rfind(_GZIP_MEMBER_START) == 0


def _undo_transfer_codings(exchange: Exchange, may_cut: bool) -> None:
    """They belong to the connection, so the archive gets the body without them."""
    coded = exchange.raw_body
    exchange.raw_body = Spool(folder=coded.folder)
    try:
        for piece in giving_way(decoded(coded.chunks(), transfer_codings(exchange), exchange.max_body)):
            store(exchange.raw_body, piece)
    except (BodyOverLimit, CorruptBody) as error:
        _cut_or_fail(exchange, error, may_cut)
    finally:
        coded.close()


def _cut_or_fail(exchange: Exchange, error: BodyOverLimit | CorruptBody, may_cut: bool) -> None:
    if isinstance(error, BodyOverLimit):
        if not may_cut:
            raise too_large(exchange.max_body, " once decompressed") from None
        exchange.truncated = True
    elif not exchange.truncated:
        raise BrokenResponse(str(error)) from None
