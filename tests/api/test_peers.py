"""Real deployments hand each other URLs. A scripted server plays peers that are broken or not hostwise."""

import contextlib
import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from hostwise import HostwiseError, Request, UsageError
from hostwise._model.records import Entry
from tests.monitor.serving import flower_in
from tests.support.fleet import finish, fleet_of
from tests.support.processes import free_port
from tests.support.web import Reply


@pytest.fixture(scope="module")
def ring(tmp_path_factory):
    """Three deployments, each with its own Redis and Flower. Only the first fetches."""
    with contextlib.ExitStack() as stack:
        fleets = []
        for name in "abc":
            settings = {"workers": 0, "flower": {"peer_token": f"token-of-{name}"}}
            fleets.append(fleet := stack.enter_context(fleet_of(tmp_path_factory.mktemp(name), **settings)))
            if name == "a":
                fleet.start_worker()
            fleet.token, fleet.flower = f"token-of-{name}", stack.enter_context(flower_in(fleet.folder))
        yield fleets


@pytest.fixture
def sender(new_fleet):
    return new_fleet(workers=0).crawler


@pytest.fixture
def stranger():
    """Answers each request with the next of `replies`, the last again and again."""
    peer = SimpleNamespace(replies=[Reply(body="{}")], requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            peer.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            reply = peer.replies.pop(0) if len(peer.replies) > 1 else peer.replies[0]
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            with contextlib.suppress(OSError):
                self.wfile.write(reply.body.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        peer.url = f"http://127.0.0.1:{server.server_port}"
        yield peer
        server.shutdown()


def send(source, target, urls, **options):
    return source.crawler.send(target.flower.url, urls, token=target.token, **options)


def dead(crawler, host=None):
    return {mark.url for mark in crawler.dead(host)}


def test_a_dead_url_stops_circulating(ring, site, caplog):
    a, b, c = ring
    web = site({"/gone": Reply(410)})
    gone, alive = urls = [web.url("/gone"), web.url("/alive")]
    a.run([gone])
    before = [fleet.flower.metrics() for fleet in ring]
    caplog.set_level(logging.INFO, "hostwise")

    def growth(name):
        name = f"hostwise_peer_{name}_total"
        return [fleet.flower.metrics()[name] - old[name] for fleet, old in zip(ring, before, strict=True)]

    # The news travels against the URLs: b hears it from a, and c from b.
    for source, target in ((b, a), (c, b)):
        receipt = send(source, target, urls)
        assert (receipt.accepted, receipt.error_urls) == (1, [gone])
        assert dead(source.crawler, web.host) == {gone}
        assert gone in target.flower.log.read_text()
    assert caplog.text.count(f"1 as dead: {gone}") == 2
    assert (growth("received"), growth("rejected_dead"), growth("refused_dead")) == ([2, 2, 0], [1, 1, 0], [0, 1, 1])

    for source in ring:
        for target in (fleet for fleet in ring if fleet is not source):
            receipt = send(source, target, urls)
            assert (receipt.accepted + receipt.duplicates, receipt.error_urls) == (1, [gone])
    assert (growth("received"), growth("rejected_dead"), growth("withheld")) == ([4, 4, 2], [1, 1, 0], [2, 2, 2])
    assert c.crawl().enqueue([gone]).error_urls == [gone]
    assert finish(a.crawler.crawl())[alive].outcome == "fetched"
    assert len(web.hits("/gone")) == 1


def test_requests_reach_a_peer_whole_and_a_dead_one_buries_no_other(ring, site):
    a, b, _ = ring
    web = site({"/": lambda hit: Reply(410 if hit.body == b"\xff gone" else 200)})
    gone = Request(web.url(), method="POST", data=b"\xff gone")
    alive = Request(web.url(), method="PUT", json={"q": 1}, label="search", key="mine", meta={"n": 1})
    (first := a.crawl()).enqueue([gone])
    first.wait(60)

    receipt = send(b, a, [gone, alive, web.url()], crawl="requests")
    assert (receipt.accepted, receipt.error_urls) == (2, [web.url()])
    assert [mark.id for mark in b.crawler.dead(web.host)] == [first.result(gone).id]
    (crawl := a.crawler.crawl("requests")).wait(60)
    assert (crawl.result(alive).label, crawl.result(alive).meta) == ("search", {"n": 1})
    sent = {(hit.method, hit.body, hit.headers["Content-Type"]) for hit in web.hits()[1:]}
    assert sent == {("PUT", b'{"q": 1}', "application/json"), ("GET", b"", None)}


def test_an_older_peer_gets_no_request_as_a_url_and_no_peer_gets_headers(sender, stranger):
    post, private = Request("http://a.test/", method="POST"), Request("http://a.test/me", headers={"X-Key": "hush"})
    receipt = sender.send(stranger.url, [private, post, "http://a.test/plain"], token="t")
    assert (receipt.accepted, stranger.requests[0]["urls"]) == (1, ["http://a.test/plain"])
    assert "headers" in receipt.rejected[0].reason
    assert "newer hostwise" in receipt.rejected[1].reason
    assert "hush" not in json.dumps(stranger.requests)


def test_an_exhausted_url_is_neither_sent_nor_taken_and_is_not_called_dead(ring, site, stranger):
    a, b, _ = ring
    web = site({"/": Reply(500)})
    a.run([web.url()])
    for receipt in (a.crawler.send(stranger.url, [web.url()], token="t"), send(b, a, [web.url()])):
        assert (receipt.accepted, receipt.error_urls) == (0, [])
        assert "ran out of retries" in receipt.rejected[0].reason
    assert (stranger.requests, dead(b.crawler, web.host)) == ([], set())


def test_a_url_is_reported_as_it_was_sent_though_the_receiver_cleans_it(ring):
    _, b, c = ring
    b.crawler.crawl("clean", strip_tracking=True)
    b.state.marks.mark_dead([Entry("http://cleaned.test/")], "gone", 3600)
    urls = ["http://cleaned.test/?utm_source=1", "http://cleaned.test/?utm_source=2"]
    receipt = send(c, b, urls, crawl="clean")
    assert (receipt.accepted, receipt.error_urls, dead(c.crawler, "cleaned.test")) == (0, urls, set(urls))


def test_the_command_sends_a_file_to_a_named_peer(ring, site):
    a, b, _ = ring
    web = site()
    a.state.marks.mark_dead([Entry(web.url("/gone"))], "gone", 3600)
    (b.folder / "list.csv").write_text(f"url,tag\n{web.url('/1')},x\n{web.url('/gone')},y\n")
    peer = ["--set", f"peers.a.url={a.flower.url}/", "--set", f"peers.a.token={a.token}"]
    done = b.cli("send", "a", "ftp://a.test/", "--from", "list.csv", "--name", "given", "--json", *peer)
    receipt = json.loads(done.stdout)
    assert (receipt["accepted"], len(receipt["rejected"]), receipt["error_urls"]) == (1, 2, [web.url("/gone")])
    assert "peer a rejected 1" in done.stderr
    assert finish(a.crawler.crawl("given"))[web.url("/1")].meta == {"tag": "x"}


def test_large_input_is_split_to_fit_the_receivers_limit(ring):
    _, b, c = ring
    urls = (f"http://large.test/{number}" for number in range(100))
    assert send(c, b, urls, crawl="large", meta={"text": "x" * 60_000}).accepted == 100


def test_a_wrong_token_is_named_and_not_shown(ring):
    with pytest.raises(HostwiseError, match=r"HTTP 401.*peer_token") as raised:
        ring[2].crawler.send(ring[1].flower.url, ["http://a.test/"], token="wrong-token")
    assert "wrong-token" not in str(raised.value)


def test_urls_are_sent_while_more_are_read_and_reports_count_only_for_their_request(sender, stranger):
    def urls():
        yield from (f"http://a.test/{number}" for number in range(2000))
        assert stranger.requests
        stranger.replies = [
            Reply(body=json.dumps({"error_urls": [f"http://a.test/{x}" for x in (0, "last", "never")]}))
        ]
        yield "http://a.test/last"

    receipt = sender.send(stranger.url, urls(), token="t")
    assert (receipt.accepted, receipt.error_urls, dead(sender)) == (
        2000,
        ["http://a.test/last"],
        {"http://a.test/last"},
    )


def test_what_came_before_the_callers_error_is_sent(sender, stranger):
    def urls():
        yield "http://a.test/"
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        sender.send(stranger.url, urls(), token="t", priority=3)
    assert stranger.requests == [{"crawl": "default", "urls": [{"url": "http://a.test/", "priority": 3}]}]


def test_a_peer_that_omits_or_garbles_fields_still_works(sender, stranger):
    garbled = {"error_urls": [[], {}, None], "rejected": [1, {"url": []}], "duplicates": 99, "accepted": "all"}
    for body in ("", "{}", '{"error_urls": "http://a.test/", "rejected": null}', json.dumps(garbled)):
        stranger.replies = [Reply(body=body)]
        receipt = sender.send(stranger.url, ["http://a.test/"], token="t")
        assert (receipt.accepted, receipt.duplicates, receipt.rejected, dead(sender)) == (1, 0, [], set())


def test_a_redirect_is_not_followed(sender, stranger):
    stranger.replies = [Reply(307, "", {"Location": "/elsewhere"}), Reply(body="{}")]
    with pytest.raises(HostwiseError, match="redirects"):
        sender.send(stranger.url, ["http://a.test/"], token="t")
    assert len(stranger.requests) == 1


def test_a_passing_fault_is_retried_and_a_lasting_one_is_named(sender, stranger):
    stranger.replies = [Reply(503, ""), Reply(body="{}")]
    assert sender.send(stranger.url, ["http://a.test/"], token="t").accepted == 1
    for body, cause in (("<html>Log in", "JSON object"), (" " * 9 * 2**20, "too long")):
        stranger.replies = [Reply(body=body)]
        with pytest.raises(HostwiseError, match=cause):
            sender.send(stranger.url, ["http://a.test/"], token="t")
    with pytest.raises(HostwiseError, match=r"cannot be reached.*refused"):
        sender.send(f"http://127.0.0.1:{free_port()}", ["http://a.test/"], token="t")


def test_a_bad_peer_or_token_is_refused_before_anything_is_sent(sender, stranger):
    cases = [("nobody", "t", "neither"), (stranger.url, None, "peer_token"), (stranger.url, "a\nb", "peer_token")]
    for peer, token, cause in [*cases, (stranger.url.replace("//", "//me:word@"), "t", "no password")]:
        with pytest.raises(UsageError, match=cause):
            sender.send(peer, ["http://a.test/"], token=token)
    assert stranger.requests == []
