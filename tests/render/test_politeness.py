"""A page's requests, judged by the servers' logs."""

import contextlib
import select
import socket

from hostwise._handlers.jobs import Jobs
from tests.render.conftest import DELAY, OFF_LIMITS, PACED
from tests.render.pages import app, crawled, data, script, seen, why
from tests.support.processes import eventually
from tests.support.web import Reply, gaps, redirect


def test_every_request_is_paced_obeys_robots_txt_and_is_archived(fleet, site):
    code = """
        new Worker('/worker.js');
        show('<iframe src=/frame></iframe>');
        const hopped = await fetch('/hop1');
        const posted = await fetch('/search', {method: 'POST', body: '{"q":1}', headers: {'X-Key': 'k'}});
        const refused = await Promise.allSettled([fetch('/private/a'), fetch('/to-private')]);
        show([new URL(hopped.url).pathname, await posted.json(), ...refused.map(one => one.status)])"""
    routes = {
        "/robots.txt": Reply(body="User-agent: *\nDisallow: /private"),
        "/": app(code),
        "/worker.js": script("fetch('/from-worker')"),
        "/frame": Reply(body="<script>fetch('/from-frame')</script>"),
        "/hop1": redirect("/hop2"),
        "/hop2": redirect("/end"),
        "/to-private": redirect("/private/b"),
        "/search": data("found"),
    }
    web = site(routes, address=PACED)
    crawl = crawled(fleet, [web.url()])

    assert seen(crawl)[web.url()]["app"] == "/end,found,rejected,rejected"
    assert sorted(hit.path for hit in web.log) == sorted([*routes, "/end", "/from-worker", "/from-frame"])
    assert min(gaps(web.log)) > DELAY * 0.75
    [search] = web.hits("/search")
    assert (search.method, search.body, search.headers["X-Key"]) == ("POST", b'{"q":1}', "k")
    assert {hit.headers["Referer"] for hit in web.hits()[1:]} == {web.url()}
    assert {hit.headers["User-Agent"] for hit in web.log} == {web.log[0].headers["User-Agent"]}
    assert {result.url for result in crawl.results() if result.warc} == set(map(web.url, web.paths()))
    assert f"{web.url('/private/b')} failed: disallowed by robots.txt" in why(crawl, web.url())


@contextlib.contextmanager
def listeners():
    """A TCP and a UDP socket at an address that the guard keeps out."""
    with socket.create_server((OFF_LIMITS, 0)) as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind((OFF_LIMITS, 0))
        yield tcp, udp


def reaching_for(tcp, udp):
    """A page that tries each of a browser's ways to connect, and the routes that it needs."""
    there, there_udp = (f"{OFF_LIMITS}:{one.getsockname()[1]}" for one in (tcp, udp))
    attempts = f"""Promise.allSettled([
        fetch('http://{there}/fetch'),
        new Promise(done => new WebSocket('ws://{there}/socket').onclose = done),
        new Promise(done => new EventSource('http://{there}/events').onerror = done),
    ])"""
    code = f"""
        const relay = {{urls: 'turn:{there}?transport=tcp', username: 'a', credential: 'b'}};
        const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{there_udp}'}}, relay]}});
        peer.createDataChannel('');
        await peer.setLocalDescription();
        navigator.sendBeacon('http://{there}/beacon');
        navigator.serviceWorker?.register('/worker.js');
        open('http://{there}/popup');
        await Promise.allSettled([
            {attempts},
            fetch('/away'),
            new Promise(done => new Worker('/worker.js').onmessage = done),
            new Promise(done => new SharedWorker('/worker.js').port.onmessage = done),
        ]);
        setTimeout(show, 500, '<p id=done>all tried');"""
    head = f"""<link rel=preconnect href=http://{there}><link rel=prefetch href=http://{there}/prefetch>
        <script async src=http://{there}/script></script><iframe src=http://{there}/frame></iframe>
        <script type=speculationrules>{{"prefetch": [{{"urls": ["http://{there}/next"]}}]}}</script>"""
    worker = f"const tried = {attempts}; onconnect = e => tried.then(() => e.ports[0].postMessage(1));"
    worker += "tried.then(() => self.postMessage?.(1))"
    return {"/": app(code, head), "/worker.js": script(worker), "/away": redirect(f"http://{there}/redirected")}


def test_nothing_reaches_an_address_that_the_guard_keeps_out(fleet, site):
    with listeners() as (tcp, udp):
        web = site(reaching_for(tcp, udp))
        crawl = crawled(fleet, [web.url()], wait_for="#done")
        assert seen(crawl)[web.url()]["app"] == "all tried"
        assert select.select([tcp, udp], [], [], 0)[0] == []
    refused = {result.url.rpartition("/")[2] for result in crawl.results() if result.outcome == "refused"}
    assert refused >= {"fetch", "script", "frame", "redirected"}


def test_a_blocked_host_puts_the_render_back_and_its_answers_so_far_are_kept(fleet, site):
    api = site({"/": [Reply(429, headers={"Retry-After": "600"}), data("late", Access_Control_Allow_Origin="*")]})
    web = site(
        {"/": app(f"await fetch('/first', {{method: 'POST'}}); show(await (await fetch('{api.url()}')).json())")}
    )
    crawl = fleet.crawl(render="always")
    crawl.enqueue([web.url()])
    crawl_id = fleet.state.crawls.find(crawl.name).id
    eventually(lambda: api.hits() and (Jobs(fleet.state).earliest(crawl_id) or 0) > 1, timeout=60)
    assert not any(demand.running for demand in Jobs(fleet.state).sweep("render", range(16)).values())
    assert "It waits to be rendered" in why(crawl, web.url())

    fleet.crawler.unblock(api.host)
    crawl.wait(timeout=90)
    assert seen(crawl)[web.url()]["app"] == "late"
    assert web.paths() == ["/", "/first"]
    assert crawl.status().failures == 0


def test_a_pages_requests_are_bounded(fleet, site):
    poll = "while (await fetch('/poll').catch(() => null));"
    web = site({"/": app(poll + "for (let n = 0; n < 100; n++) fetch('/many/' + n)")})
    crawl = crawled(fleet, [web.url()])
    assert len(web.hits("/poll")) == 5
    assert len(web.hits()) == 1 + 25
    assert "render.max_requests" in why(crawl, web.url())


def test_scripts_see_cookies_but_not_http_only_ones(fleet, site):
    shell = app("await fetch('/token'); document.cookie = 'own=3'; show(document.cookie); await fetch('/last')")
    shell.headers["Set-Cookie"] = "session=1; HttpOnly"
    web = site({"/": shell, "/token": data(0, Set_Cookie="xsrf=2")})
    assert seen(crawled(fleet, [web.url()]))[web.url()]["app"] == "xsrf=2; own=3"
    assert sorted(web.hits("/last")[0].headers["Cookie"].split("; ")) == ["own=3", "session=1", "xsrf=2"]
