"""HTTP heads as they are archived: true to the stored body, free of secrets, and otherwise byte for byte."""

import re

REDACTED = b"[redacted]"
# The prefix that Common Crawl gives to headers which no longer describe the stored body.
RENAMED = b"X-Crawler-"

_RESPONSE_SECRETS = (b"set-cookie", b"set-cookie2")
_REQUEST_SECRETS = (b"cookie", b"authorization", b"proxy-authorization")
_ODD_LINE = re.compile(rb"\n[^!-~]")
_INTERIM_HEADS = re.compile(rb"(?:HTTP/\S+ 1\d\d.*?\n\r?\n(?=HTTP/))*", re.DOTALL)


def stored_request_head(head: bytes) -> bytes:
    lowered = head.lower()
    if b"cookie" not in lowered and b"authorization" not in lowered and _is_regular(head):
        return head
    first_line, fields, end = _split(head)
    return b"".join([first_line, *(_redacted(field, _REQUEST_SECRETS) for field in fields), end])


def stored_response_head(head: bytes, body_length: int | None) -> bytes:
    """`body_length` is that of the de-chunked body, or None if the head describes a body that was not sent."""
    lowered = head.lower()
    if (
        b"set-cookie" not in lowered
        and b"transfer-encoding" not in lowered
        and lowered.count(b"content-length") == 1
        and b"\ncontent-length: %d\r\n" % (body_length or 0) in lowered
        and _is_regular(head)
    ):
        return head

    first_line, fields, end = _split(head)
    names = [_name(field) for field in fields]
    lengths = [field for name, field in zip(names, fields, strict=True) if name == b"content-length"]
    untrue = {b"transfer-encoding"}.intersection(names)
    if body_length is not None and (untrue or not _agree(lengths, body_length)):
        untrue.add(b"content-length")
        end = b"Content-Length: %d\r\n%b" % (body_length, end)
    for index, name in enumerate(names):
        if name in untrue:
            fields[index] = RENAMED + fields[index]
        elif b"set-cookie" in fields[index].lower():
            fields[index] = _redacted(fields[index], _RESPONSE_SECRETS)
    return b"".join([first_line, *fields, end])


def parse_fields(head: bytes) -> tuple[str, dict[str, str]]:
    """Return the first line and the fields by lower-case name. Lines that are no field are skipped."""
    first_line, fields, _ = _split(head)
    parsed: dict[str, str] = {}
    for field in fields:
        raw_name, colon, raw_value = field.partition(b":")
        if colon and len(raw_name.split()) == 1:
            name = _name(field).decode("latin-1")
            value = b" ".join(line.strip() for line in raw_value.split(b"\n")).strip().decode("latin-1")
            parsed[name] = f"{parsed[name]}, {value}" if name in parsed else value  # RFC 9110 §5.3
    return first_line.strip().decode("latin-1"), parsed


def _is_regular(head: bytes) -> bool:
    """Whether the only line that is empty, folded or strange is the one that ends the head."""
    odd = _ODD_LINE.search(head)
    return odd is not None and odd.start() == len(head) - 3 and head.endswith(b"\r\n") and head[:1].isalpha()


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


def _name(field: bytes) -> bytes:
    return field.partition(b":")[0].strip().lower()


def _agree(lengths: list[bytes], body_length: int) -> bool:
    return [field.partition(b":")[2].strip() for field in lengths] in ([], [b"%d" % body_length])


def _redacted(field: bytes, secret_names: tuple[bytes, ...]) -> bytes:
    """Also looks into folded lines, where a stray space puts what was meant as a field of its own."""
    lines = field.splitlines(keepends=True)
    for index, line in enumerate(lines):
        if _name(line) in secret_names:
            return b"%b%b: %b\r\n" % (b"".join(lines[:index]), line.partition(b":")[0].rstrip(), REDACTED)
    return field
