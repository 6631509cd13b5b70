"""What a user would name in `http.classify`, `http.before_request`, `http.login` and `backoff.wait`."""

import hashlib
import hmac
import re

from tenacity import wait_incrementing

from hostwise import Decision

PASSWORD, SIGNING_KEY = "correct-horse-battery", b"signing-key"
slow_steps = wait_incrementing(start=100, increment=7)


def by_text(response):
    match response.text:
        case "slow down":
            return Decision.throttled()
        case "no such product":
            return Decision.dead("soft 404")
        case "try again":
            return Decision.retry("the shop is restocking")
        case "are you human?":
            return Decision.denied("captcha")
        case "really a page":
            return Decision.page()
        case "crash":
            raise RuntimeError("a bug in the classifier")
        case "nonsense":
            return "page"
    return None


def signature(method, path, body):
    return hmac.new(SIGNING_KEY, f"{method} {path} ".encode() + body, hashlib.sha256).hexdigest()


def sign(request):
    request.headers["X-Signature"] = signature(request.method, request.path_url, request.body or b"")


def api_classify(response):
    return Decision.logged_out() if "errors" in response.json() else None


def api_login(session):
    token = session.post("/token", json={"password": PASSWORD}).json()["token"]
    return {"Authorization": f"Bearer {token}"}


def next_page(page):
    from hostwise import Request

    if cursor := page.json()["data"]["next"]:
        page.enqueue([Request("/graphql", method="POST", json={"after": cursor})])


def form_classify(response):
    return Decision.logged_out() if response.headers.get("Location") == "/login" else None


def form_login(session):
    csrf = re.search(r'value="(\w+)"', session.get("/login").text)[1]
    session.post("/login", data={"csrf": csrf, "password": PASSWORD}).raise_for_status()


def broken_signer(request):
    raise ConnectionError("the key store is down")


def laborious(response):
    """Holds the worker's event loop, as parsing does."""
    from gevent.monkey import get_original

    get_original("time", "sleep")(0.05)
