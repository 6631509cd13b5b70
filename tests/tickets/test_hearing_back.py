"""Tickets, callbacks and canvases, on a real fleet with a user's Celery worker."""

import asyncio
import json
import subprocess
import sys
import threading
from datetime import timedelta

import pytest
from celery import chain, chord, group

from hostwise import Request, UsageError
from hostwise._tickets.store import TicketStore
from tests.support.processes import eventually
from tests.support.web import Reply, page, redirect

PATIENCE = 60


def heard(shop, tag, count=1):
    return eventually(lambda: len(calls := shop.users.calls(tag)) >= count and calls, PATIENCE)


def installed(shop, **options):
    return shop.users.crawler.crawl(shop.crawl().name, **options)


def test_every_submitter_hears_with_their_own_meta_whatever_happens(shop, site):
    other = site({"/end": Reply(body="the end")})
    web = site(
        {
            "/robots.txt": Reply(body="User-agent: *\nDisallow: /private"),
            "/moved": redirect("/again"),
            "/again": redirect(other.url("/end")),
            "/loop": redirect("/loop"),
            "/gone": Reply(404),
            "/forbidden": Reply(403),
        }
    )
    crawl, users = shop.crawl(), shop.users
    shop.crawler.quarantine([web.url("/held")])
    expected = {
        web.url("/page"): (web.url("/page"), "fetched"),
        web.url("/moved"): (other.url("/end"), "fetched"),
        web.url("/loop"): (web.url("/loop"), "gave_up"),
        web.url("/gone"): (web.url("/gone"), "dead"),
        web.url("/forbidden"): (web.url("/forbidden"), "http_error"),
        web.url("/private"): (web.url("/private"), "disallowed"),
        web.url("/held"): (web.url("/held"), "quarantined"),
        "no URL": ("no URL", "refused"),
    }

    def submit_all(who):
        callbacks = {"link": users.ok.s("all"), "link_error": users.bad.s("all")}
        return {url: crawl.submit(Request(url, meta={"who": who, "for": url}), **callbacks) for url in expected}

    def check(who, tickets):
        results = {url: ticket.get(PATIENCE) for url, ticket in tickets.items()}
        assert {url: (result.url, result.outcome) for url, result in results.items()} == expected
        assert all(result.meta == {"who": who, "for": url} for url, result in results.items())

    crawl.pause()
    first, second = submit_all("first"), submit_all("while waiting")
    assert not first[web.url("/page")].ready()
    crawl.resume()
    check("first", first)
    check("while waiting", second)
    late = submit_all("when finished")
    asked_again = {web.url(path) for path in ("/loop", "/forbidden", "/private")}  # a failure is not reused
    assert all(late[url].ready() for url in late.keys() - asked_again)
    check("when finished", late)
    assert [len(web.hits(path)) for path in ("/page", "/moved", "/gone", "/forbidden")] == [1, 1, 1, 2]

    calls = heard(shop, "all", 3 * len(expected))
    assert len({call["id"] for call in calls}) == len(calls) == 3 * len(expected)
    for call in calls:
        outcome = expected[call["value"]["meta"]["for"]][1]
        route = ("ok", "celery") if outcome == "fetched" else ("bad", "complaints")
        assert (call["task"], call["queue"], call["value"]["outcome"]) == (*route, outcome)


def test_those_who_are_turned_away_at_admission_hear_why(shop, site):
    web = site({"/gone": Reply(404)})
    shop.run([web.url("/gone")])
    crawl = shop.crawl(max_pages=1)
    assert crawl.submit(web.url("/gone")).get(0).outcome == "dead"
    assert crawl.submit(web.url("/1")).get(PATIENCE).outcome == "fetched"
    assert "--max-pages" in crawl.submit(web.url("/2")).get(0).reason
    closed = shop.crawl()
    closed.cancel()
    assert closed.submit(web.url("/3")).get(0).outcome == "expired"


def test_a_stored_result_answers_unless_it_is_older_than_max_age(shop, site):
    def tagged(hit):
        return Reply(304, b"") if hit.headers["If-None-Match"] else Reply(body="v1", headers={"ETag": '"1"'})

    web = site({"/": redirect("/page"), "/page": tagged, "/back": [Reply(404), Reply()]})
    crawl = shop.crawl()
    first = crawl.submit(web.url()).get(PATIENCE)
    assert crawl.submit(web.url(), max_age="1h").get(0).fetched_at == first.fetched_at
    fresh = crawl.submit(web.url(), max_age=0, link=shop.users.read.s(crawl.name) | shop.users.ok.s("fresh"))
    assert (fresh.get(PATIENCE).outcome, web.paths()) == ("not_modified", ["/", "/page"] * 2)
    assert heard(shop, "fresh")[0]["value"] == "v1"

    assert crawl.submit(web.url("/back")).get(PATIENCE).outcome == "dead"
    elsewhere = shop.crawl()
    assert elsewhere.submit(web.url("/back"), max_age="1h").get(0).outcome == "dead"
    assert elsewhere.submit(web.url("/back"), max_age=0).get(PATIENCE).outcome == "fetched"


def test_a_tickets_priority_promotes_its_url_and_its_redirects_target(shop, site):
    target = site()
    source, crawl = site({"/": redirect(target.url("/7"))}), shop.crawl()
    shop.crawler.block(target.host, "1h")
    crawl.enqueue(target.urls(10))
    tickets = [crawl.submit(source.url(), priority=9), crawl.submit(target.url("/5"), priority=5)]
    eventually(lambda: "\n0 URLs of its priority" in str(crawl.why(target.url("/7"))))
    shop.crawler.unblock(target.host)
    assert [ticket.get(PATIENCE).url for ticket in tickets] == [target.url("/7"), target.url("/5")]
    assert target.paths()[:2] == ["/7", "/5"]


def test_a_loop_of_redirects_that_no_one_chain_saw_ends(shop, site):
    web, crawl = site({"/a": redirect("/b"), "/b": redirect("/a")}), shop.crawl()
    crawl.enqueue([web.url("/a"), web.url("/b")])
    crawl.wait(PATIENCE)
    result = crawl.submit(web.url("/a")).get(0)
    assert (result.outcome, result.reason) == ("gave_up", "redirect loop")


def test_an_awaited_page_is_committed_while_its_turn_is_still_busy(shop, site):
    release = threading.Event()
    web, crawl = site({"/slow": lambda hit: release.wait(PATIENCE) and Reply()}), shop.crawl()
    crawl.pause()
    crawl.enqueue([web.url("/first")])
    ticket = crawl.submit(web.url("/wanted"))
    crawl.enqueue([web.url("/slow")])
    crawl.resume()
    eventually(lambda: web.hits("/slow"), step=0.005)
    is_committed = crawl.result(web.url("/wanted")) is not None
    release.set()
    assert is_committed
    assert ticket.get(PATIENCE).outcome == "fetched"


def test_many_tickets_are_awaited_without_blocking_the_loop_or_polling(shop, site):
    web, crawl = site(), shop.crawl()
    crawl.pause()
    tickets = [crawl.submit(url) for url in web.urls(100)]
    read, reads = TicketStore.read, []

    async def wait_for_all():
        waiting = asyncio.gather(*tickets)
        while len(set(reads)) < 100:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.5)
        assert len(reads) <= 200  # each is read again every 5 s
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(tickets[0], 0.01)
        crawl.resume()
        return await asyncio.wait_for(waiting, PATIENCE)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TicketStore, "read", lambda self, ids, listener: reads.extend(ids) or read(self, ids, listener))
        assert [result.url for result in asyncio.run(wait_for_all())] == web.urls(100)


def test_another_process_picks_a_ticket_up_by_its_id(shop, site):
    web, crawl = site(), shop.crawl()
    ticket = crawl.submit(Request(web.url(), method="POST", json=[1], not_before=timedelta(seconds=1)), meta={"n": 1})
    with pytest.raises(TimeoutError):
        ticket.get(0)
    program = f"import hostwise; print(hostwise.Crawler().crawl('{crawl.name}').ticket('{ticket.id}').get(60).meta)"
    assert subprocess.check_output([sys.executable, "-c", program], cwd=shop.folder, text=True) == "{'n': 1}\n"
    for where, ticket_id in ((crawl, "nothing"), (crawl, None), (shop.crawl(), ticket.id)):
        with pytest.raises(UsageError, match="there is no ticket"):
            where.ticket(ticket_id)


@pytest.mark.parametrize("given", [{"task": "os.system", "args": ["id"]}, "ok", print])
def test_only_a_signature_object_is_a_callback(shop, given):
    crawl = shop.crawl()
    with pytest.raises(UsageError, match="link takes Celery signatures"):
        crawl.submit("http://one.test/", link=given)
    with pytest.raises(UsageError, match="must be JSON"):
        crawl.submit("http://one.test/", link_error=shop.users.ok.s(object()))
    assert crawl.status().waiting == 0


def test_on_finished_fires_once_for_each_end_and_only_after_the_handlers(shop, site):
    web = site({"/": page("/1", site().url())})
    crawl = installed(shop, depth=1, scope="any", on_finished=shop.users.ok.s("finished"))
    crawl.enqueue([web.url()], meta={"gate": "gate"})
    eventually(lambda: (crawl.status().done, crawl.status().waiting) == (3, 0))
    shop.crawl().submit(web.url("/marker"), link=shop.users.ok.s("marker"))
    heard(shop, "marker")
    assert shop.users.calls("finished") == []
    shop.users.notes.rpush("gate", *"open")

    for number in range(2, 6):  # more work follows each end at once
        crawl.wait(PATIENCE)
        crawl.enqueue([web.url(f"/{number}")])
    crawl.wait(PATIENCE)
    shop.users.crawler.crawl(crawl.name, on_finished=shop.users.ok.s("finished")).enqueue([web.url("/2")])
    heard(shop, "finished", 5)
    shop.users.crawler.crawl(crawl.name, on_finished=[]).submit(web.url("/last"), link=shop.users.ok.s("last"))
    heard(shop, "last")
    calls = shop.users.calls("finished")
    assert sorted(call["value"]["done"] for call in calls) == [3, 4, 5, 6, 7]
    assert len({call["id"] for call in calls}) == 5
    assert {(call["value"]["name"], call["value"]["state"]) for call in calls} == {(crawl.name, "finished")}


def test_a_request_is_a_step_of_chains_groups_and_chords_and_holds_no_slot(shop, site):
    blocked = site()
    web = site({"/gone": Reply(404), "/echo": lambda hit: Reply(body=hit.headers["X-Key"] + hit.body.decode())})
    web.routes["/pointer"] = Reply(body=web.url("/pointed-at"))
    crawl, users = installed(shop), shop.users
    shop.crawler.block(blocked.host, "1d")
    urls = [blocked.url(), web.url("/gone"), "no URL", web.url()]
    summary = chord(crawl.signature(url) for url in urls)(users.outcomes.s())

    # The user's worker has one slot, and all of these need it.
    post = crawl.signature(Request(web.url("/echo"), method="POST", data="body", headers={"X-Key": "secret"}))
    assert "secret" not in json.dumps(post.options)
    assert chain(users.ok.s(1, "unused"), post, users.read.s(crawl.name))().get(PATIENCE) == "secretbody"
    both = group(crawl.signature(url) for url in web.urls(2))().get(PATIENCE)
    assert [result["url"] for result in both] == web.urls(2)
    onward = crawl.signature(web.url("/pointer")) | users.read.s(crawl.name) | crawl.signature()
    assert onward().get(PATIENCE)["url"] == web.url("/pointed-at")
    assert crawl.signature(web.url()).apply().get()["outcome"] == "fetched"

    assert not summary.ready()
    shop.crawler.unblock(blocked.host)
    assert summary.get(PATIENCE) == ["fetched", "dead", "refused", "fetched"]
    with pytest.raises(UsageError, match=r"hostwise\.install"):
        shop.crawl().signature(web.url())
