import json
import stat
import sys
import tomllib
from base64 import urlsafe_b64decode
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from http_message_signatures import InvalidSignature
from typer.testing import CliRunner

from hostwise import Crawler, UsageError
from hostwise._cli.main import cli
from hostwise._settings.sources import load_settings
from hostwise._signatures.keys import SigningKey, make_key
from hostwise._signatures.slice import agent_of
from tests.manners.verifying import ORIGIN, proven_keys, verified_request


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())


def agent(**identity):
    return agent_of(load_settings(None, {"identity": identity}))


def identity(*arguments):
    return CliRunner().invoke(cli, ["identity", *arguments], catch_exceptions=False).stdout


def test_a_keys_id_is_its_thumbprint():
    secret = urlsafe_b64decode("nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A=")  # RFC 8037, appendix A
    key = SigningKey(ed25519.Ed25519PrivateKey.from_private_bytes(secret))
    assert key.id == "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"


@pytest.mark.parametrize(
    ("given", "header", "component"),
    [
        ({}, f'"{ORIGIN}"', '"signature-agent"'),
        ({"signature_agent": "dictionary"}, f'sig1="{ORIGIN}"', '"signature-agent";key="sig1"'),
    ],
)
def test_both_forms_verify_for_that_host_and_agent_alone(given, header, component):
    make_key("key.pem")
    bot = agent(key="key.pem", url="HTTPS://Bot.Example:443/", **given)
    headers = bot.sign_request("shop.test")
    result = verified_request([bot.key.jwk], "https://shop.test/a", headers)
    assert headers["Signature-Agent"] == header
    assert list(result.covered_components) == ['"@authority"', component, '"@signature-params"']
    assert result.parameters["expires"] - result.parameters["created"] == 60
    for url, changed in [("other.test", {}), ("shop.test", {"Signature-Agent": header.replace("bot", "top")})]:
        with pytest.raises(InvalidSignature):
            verified_request([bot.key.jwk], f"https://{url}/a", headers | changed)


def pem(key, encryption=None):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, encryption or serialization.NoEncryption())


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "does not exist"),
        (b"", "holds no private key"),
        (pem(ed25519.Ed25519PrivateKey.generate())[:60], "holds no private key"),
        (pem(ec.generate_private_key(ec.SECP256R1())), "another kind of key"),
        (pem(ed25519.Ed25519PrivateKey.generate(), serialization.BestAvailableEncryption(b"x")), "has a passphrase"),
    ],
    ids=range(5),
)
def test_a_bad_key_is_an_error_at_start(content, problem):
    make_key("good.pem")
    if content is not None:
        Path("bad.pem").write_bytes(content)
    with pytest.raises(UsageError, match=f"identity.key: bad.pem .*{problem}"):
        Crawler.local("out", identity={"key": "bad.pem", "url": ORIGIN})
    with pytest.raises(UsageError, match=f"identity.other_keys: bad.pem .*{problem}"):
        agent(key="good.pem", other_keys=["bad.pem"], url=ORIGIN)


@pytest.mark.parametrize("url", [None, "http://bot.example", f"{ORIGIN}/keys", f"{ORIGIN}?a", "https://a:b@c.test", ""])
def test_the_url_is_an_https_origin(url):
    with pytest.raises(UsageError, match=r"identity\.url.*https origin"):
        agent(key="key.pem", url=url)


def test_a_key_in_place_of_its_path_is_not_shown():
    text = pem(ed25519.Ed25519PrivateKey.generate()).decode()
    for given in (text, text.split("\n")[1]):
        with pytest.raises(UsageError, match=r"^bad setting identity.key: expected the path [a-z A-Z,]+$"):
            agent(key=given, url=ORIGIN)


def test_the_command_makes_a_key_once_and_then_the_next():
    assert "Made the key" in identity()
    assert stat.S_IMODE(Path("identity.pem").stat().st_mode) == 0o600
    secret = Path("identity.pem").read_text()

    found, _, settings, _, head, body = identity("--url", ORIGIN).split("\n\n")
    Path("hostwise.toml").write_text(settings)
    first = agent().key.id
    assert (found.split()[:4], Path("identity.pem").read_text()) == (["Found", "the", "key", first], secret)
    assert proven_keys(dict(line.split(": ", 1) for line in head.splitlines()), body) == [first]

    assert tomllib.loads(identity("--key", "next.pem").split("\n\n")[2]) == {"identity": {"other_keys": ["next.pem"]}}
    told = json.loads(identity("--key", "next.pem", "--json"))
    assert proven_keys(told["headers"], told["body"]) == [first, told["id"]]
    assert {name for jwk in json.loads(told["body"])["keys"] for name in jwk} == {"kid", "crv", "kty", "x"}
