"""Password-like fields stay out of WARC and WACZ files."""

import gzip
import io
import json
import zipfile
from types import SimpleNamespace
from urllib.parse import urlencode

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from urllib3 import encode_multipart_formdata

from hostwise._archive.blobs import open_blobs
from hostwise._archive.http_heads import stored_response_head
from hostwise._archive.losses import Losses
from hostwise._archive.records import encode_capture
from hostwise._export.wacz import write_wacz
from hostwise._http.secret_fields import without_secrets
from hostwise._http.secret_names import is_secret
from hostwise._model.records import Entry, Verdict
from tests.files.samples import capture, checked_records

SECRET_NAMES = """password user[password] ctl00$Main$txtPassword PASSWD pwd pass new_password2 j_password userpass pin
    passphrase client_secret apiKey X-API-KEY access_token refreshToken csrfmiddlewaretoken otp totp_code mfaCode
    2fa_code verification_code card_number cardNumber cc-num cvv2 cvc iban ssn SAMLResponse
    PHPSESSID Authorization privateKey"""
PLAIN_NAMES = """q user email passenger bypass compass author secretary max_tokens token_type tokenizer pageToken key
    next_token continuationToken cursor country_code code number shipping spinner keyword session"""


def test_names():
    assert [name for name in SECRET_NAMES.split() if not is_secret(name, "x")] == []
    assert [name for name in PLAIN_NAMES.split() if is_secret(name, "x")] == []


@pytest.mark.parametrize(
    "body",
    [
        "q=kept&password=hunter2",
        "user%5Bpass%77ord%5D=hunter2&q=kept\n",
        "user name=kept&password=hunter2",
        "grant_type=authorization_code&code=hunter2&q=kept",
        urlencode({"variables": json.dumps({"password": "hunter2", "q": "kept"})}),
        urlencode({"next": "https://example.org/?token=hunter2&q=kept"}),
        "q=kept\r\npassword=hunter2 hunter2\r\n",
        "Server=kept;Password=hunter2",
        "q: kept\npassword: $hunter2!\n",
        '{"q": "kept", "a": [{"b": {"password": "x\\"hunter2"}}]}',
        '\ufeff {"q": "kept", "pass\\u0077ord": ["hunter2"]}',
        '{"q": "kept", "credentials": {"p": "hunter2"}}',
        '{"a": {"password": "hunter2"}, "a": "kept"}',
        '[{"name": "password", "value": "hunter2"}, {"name": "q", "value": "kept"}]',
        '{"q": "kept"}\n{"token": "hunter2"}\n',
        '{"q": "kept", "password": "hunter2',
        "{q: 'kept', password: 'hunter2'}",
        pytest.param("[" * 5000 + '{"q": "kept", "password": "hunter2"}' + "]" * 5000, id="deep"),
        json.dumps({"q": "kept", "payload": json.dumps({"password": "hunter2"})}),
        json.dumps({"query": 'mutation { login(user: "kept", password: "hunter2") { id } }'}),
        json.dumps({"query": "mutation kept($p: String!) { login(password: $p) }", "variables": {"p": "hunter2"}}),
        '<a><q>kept</q><wsse:Password Type="text"><![CDATA[<hunter2]]></wsse:Password></a>',
        '<login user="kept" password="hunter2"/>',
        '<a><field name="password">hunter2</field><field name="q">kept</field></a>',
        "<kept><member><name>password</name><value><string>hunter2</string></value></member></kept>",
        encode_multipart_formdata({"password": "a\r\nhunter2", "f": ("f", b"\xff\0kept")}, "b")[0],
        encode_multipart_formdata({"operations": '{"token": "hunter2"}', "q": "kept"}, "b")[0],
        b"q=kept\xff&password=hunter2\xff",
    ],
)
def test_a_secret_goes_and_the_rest_stays(body):
    shown = without_secrets(body if isinstance(body, bytes) else body.encode())
    assert b"hunter2" not in shown
    assert b"kept" in shown
    assert without_secrets(shown) == shown


def test_a_redacted_body_is_still_of_its_format():
    order = {"card": {"number": "4242 4242 4242 4242", "cvc": 123}, "code": "123456", "line": {"number": 7}}
    assert json.loads(without_secrets(json.dumps(order).encode())) == order | {
        "card": {"number": "[redacted]", "cvc": "[redacted]"},
        "code": "[redacted]",
    }
    sent, shown = (encode_multipart_formdata({"pwd": value, "q": "a"}, "b")[0] for value in ("hunter2", "[redacted]"))
    assert without_secrets(sent) == shown
    assert gzip.decompress(without_secrets(gzip.compress(sent))) == shown
    assert gzip.decompress(without_secrets(gzip.compress(sent[:50]) + gzip.compress(sent[50:]))) == shown
    assert without_secrets("<pwd>hunter2</pwd>".encode("utf-16")).decode("utf-16") == "<pwd>[redacted]</pwd>"
    assert without_secrets(msgspec.msgpack.encode({"password": "x"}), "application/msgpack") == b"[redacted]"


@pytest.mark.parametrize(
    "body",
    [
        b"q=a+b%2fc&password=&pageToken=abc&code=US&filter=a=1;b=2;c=3;d=4;e=5;f=6;g=7;h=8;i=9;j=10",
        b'{ "q":"forgot my password: help",\n"cursor":"eyPwAb==", "price":1.10, "savePassword":true }',
        b"mutation($password: String!) { login(password: $password) { token } }",
        b'<a xmlns:auth="urn:x"><password/><q>x</q></a>',
    ],
)
def test_a_body_with_no_secret_keeps_its_bytes(body):
    assert without_secrets(body) == body


@given(st.lists(st.sampled_from([*"{}[]<>\"'=&:$\\\n ", "password", "--b\r\nContent-", "\r\n\r\n"])), st.binary())
def test_any_body_can_be_redacted(pieces, noise):
    for start in (b"", b"\x1f\x8b", b"\xff\xfe"):
        assert isinstance(without_secrets(start + "".join(pieces).encode() + noise), bytes)


@pytest.mark.parametrize("name", [b"Set-Cookie", b"authorization", b"Authentication-Info", b"X-Auth-Token"])
def test_what_a_server_issues_is_redacted(name):
    head = b"HTTP/1.1 200 OK\r\n%b: %b\r\nX-Next-Page-Token: 2\r\n\r\n"
    assert stored_response_head(head % (name, b"hunter2"), 0) == head % (name, b"[redacted]")


def test_a_record_that_was_stored_with_a_password_loses_it_in_a_wacz_file(tmp_path):
    head = b"POST / HTTP/1.1\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n"
    sent, shown = b"q=1&password=hunter2", b"q=1&password=%5Bredacted%5D"
    request, response = encode_capture(capture(request_head=head % len(sent), request_body=sent, method="POST"))
    (blobs := open_blobs(str(tmp_path))).put("a.warc.gz", request + response)
    verdict = Verdict("fetched", at=1.0, warc=("a.warc.gz", len(request), len(response)))
    with Losses() as losses:
        roots, stream = SimpleNamespace(read=lambda reader: reader(blobs)), io.BytesIO()
        write_wacz([(Entry("https://example.org/"), verdict)], roots, stream, losses, title="test", reread=None)
    with zipfile.ZipFile(stream) as package:
        warc, index = package.read("archive/data.warc.gz"), package.read("indexes/index.cdx")
    assert checked_records(warc)[1].block == head % len(shown) + shown
    assert b"hunter2" not in index
    assert warc[int(json.loads(index.split(b" ", 2)[2])["offset"]) :] == response
