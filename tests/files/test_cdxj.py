"""Our index keys, judged by the ones under which pywb looks the same requests up."""

import itertools
import json

from hostwise._export.cdxj import body_query, request_key
from tests.files.replay import run_tool

PYWB = """
import io, json, sys
from pywb.utils.canonicalize import canonicalize
from pywb.warcserver.inputrequest import MethodQueryCanonicalizer
for url, method, content_type, text in json.load(sys.stdin):
    body = text.encode("latin-1")
    print(canonicalize(MethodQueryCanonicalizer(method, content_type, len(body), io.BytesIO(body)).append_query(url)))
"""
SESSION = "0123456789abcdefABCDEF0123456789"
SITES = ["https://example.org", "http://www2.a.example.org:8080", "https://wwwx.org:80", "http://127.0.0.1:81"]
SITES += ["http://[::1]:81", "https://www.www.org."]
PATHS = ["/", "/A/b/", "//a//b//", "/a%2Fb/%2e%2e/c", "/%2525%20%C3%A9%23", "/a/..%2F..%2F..%2Fb", "/a;b=c|~"]
PATHS += [f"/(S({SESSION[:24]}))/a.aspx", f"/x/({SESSION[:24]})/a.aspx", f"/({SESSION[:24]})/a.html"]
QUERIES = ["", "?", "?b=2&A=1&a", "?a=&a&a-b=1&&", "?q=a+b%20c%26d", "?u=/a/../?x", f"?a=1&PHPSESSID={SESSION}&b=2"]
QUERIES += [f"?z=1&jsessionid={SESSION}", f"?sid={SESSION}", "?cfid=1&cftoken=2&a"]
FORM, JSON = "application/x-www-form-urlencoded", "application/json; charset=utf-8"
PARTS = "".join(f'--b\r\nContent-Disposition: form-data; name="{n}"\r\n\r\n{n} 1\r\n' for n in "zy") + "--b--\r\n"
BODIES = [
    *((method, FORM, "b=1+2&a=%C3%A9%23x") for method in ("POST", "PUT", "PATCH")),
    ("HEAD", "", ""),
    ("POST", "", ""),
    ("POST", FORM, "a=\xff"),
    ("POST", FORM, "a=x%0Ay%09z"),
    ("POST", JSON, '{"query": "{ a }", "variables": {"ids": [1, 2.0, 2.5, null, true], "query": "\\u00e9#"}}'),
    ("POST", JSON, "[1, 2]"),
    ("POST", JSON, "{broken"),
    ("POST", "text/plain", '{"a": 1}'),
    ("POST", "text/plain", "words"),
    ("POST", "application/octet-stream", "\0\xfb\xff" * 2000),
    ("POST", "multipart/form-data; boundary=b", PARTS),
    ("POST", "multipart/form-data", PARTS),
]


def test_keys_are_those_that_pywb_looks_up():
    requests = [("".join(parts), "GET", "", "") for parts in itertools.product(SITES, PATHS, QUERIES)]
    requests += [(url, *body) for url in ("https://example.org/a", "https://example.org/?z=1") for body in BODIES]
    ours = [
        request_key(url, method, body_query(method, kind, text.encode("latin-1")))
        for url, method, kind, text in requests
    ]
    theirs = run_tool("python", "-c", PYWB, input=json.dumps(requests)).splitlines()
    assert [(request, a, b) for request, a, b in zip(requests, ours, theirs, strict=True) if a != b][:5] == []
