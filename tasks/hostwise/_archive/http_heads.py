"""HTTP heads as they are archived: true to the stored body, free of secrets, and otherwise byte for byte."""

import re

# The prefix that Common Crawl gives to headers which no longer describe the stored body.
_RENAMED = b"X-Crawler-"

_VALUE = rb"[^\n]*+(?:\n[ \t][^\n]*+)*+"  # with its folded lines (RFC 9112 §5.2), up to the last line feed
# A secret is also found after a stray space or a lone CR, where a strict parser would see part of another field.
_ISSUED = re.compile(
    rb"([\r\n][ \t]*+(?i:(?:set-)?cookie2?|(?:proxy-)?(?:authorization|authentication-info)"
    rb"|(?:x-)?(?:(?:auth|access|refresh|session|subject|amz-security)-token|api-key)))[ \t]*+:" + _VALUE
)
_CREDENTIALS = re.compile(rb"([\r\n][ \t]*+(?i:cookie|authorization|proxy-authorization))[ \t]*+:" + _VALUE)
_FRAMING = re.compile(rb"\n(content-length|transfer-encoding)[ \t]*+:(%b)" % _VALUE)
_ODD_LINE = re.compile(rb"\n[^!-~]")
_INTERIM_HEADS = re.compile(rb"(?:HTTP/\S+ 1\d\d.*?\n\r?\n(?=HTTP/))*", re.DOTALL)


def stored_request_head(head: bytes) -> bytes:
    head = _well_formed(head)
    lowered = head.lower()
    return _CREDENTIALS.sub(_redact, head) if b"cookie" in lowered or b"authorization" in lowered else head


def stored_response_head(head: bytes, body_length: int | None) -> bytes:
    """`body_length` is that of the de-chunked body, or None if the head describes a body that was not kept."""
    head = _well_formed(head)
    lowered = head.lower()
    untrue = list(_FRAMING.finditer(lowered))
    if body_length is None:
        untrue = [field for field in untrue if field[1] == b"transfer-encoding"]
    elif len(untrue) == 1 and untrue[0][1] == b"content-length" and untrue[0][2].strip() == b"%d" % body_length:
        untrue = []
    elif untrue:
        end = head.rindex(b"\n", 0, -1) + 1
        head = b"%bContent-Length: %d\r\n%b" % (head[:end], body_length, head[end:])
    if untrue:
        cuts = [field.start(1) for field in untrue]
        head = _RENAMED.join([head[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)])
    may_hold_secret = b"cookie" in lowered or b"auth" in lowered or b"-token" in lowered or b"api-key" in lowered
    return _ISSUED.sub(_redact, head) if may_hold_secret else head


def _redact(field: re.Match[bytes]) -> bytes:
    return field[1] + b": [redacted]\r"


def _well_formed(head: bytes) -> bytes:
    """One head, whose only empty line is its last."""
    odd = _ODD_LINE.search(head)
    if odd and odd.start() == len(head) - 3 and head.endswith(b"\r\n") and head[:1].isalpha():
        return head
    first_line, fields, end = _split(head)
    return b"".join([first_line, *fields, end])


def _split(head: bytes) -> tuple[bytes, list[bytes], bytes]:
    """Return the first line, each field with its folded lines, and the empty line, all with their line ends."""
    head = head.lstrip()
    if interim := _INTERIM_HEADS.match(head):
        head = head[interim.end() :]
    first_line, *lines = head.split(b"\n")
    fields: list[bytes] = []
    for line in lines:
        if not b"!" <= line[:1] <= b"~" and _looks_empty(line):
            continue
        if fields and line[:1] in b" \t":  # RFC 9112 §5.2
            fields[-1] += line + b"\n"
        else:
            fields.append(line + b"\n")
    return first_line + b"\n", fields, b"\n" if head.endswith(b"\n\n") else b"\r\n"


def _looks_empty(line: bytes) -> bool:
    """WARC readers end the head at a line of any white space, and would take the rest for the body."""
    return not line.decode("latin-1").strip() or not line.decode("utf-8", "replace").strip()
