"""`delete(erase=True)` leaves no byte of a crawl, and touches no other."""

import json
import threading
from itertools import chain

import pytest

from hostwise import Crawler, HostwiseError, Request, UsageError
from hostwise._archive.blobs import FolderBlobs, S3Blobs
from hostwise._tickets.outbox import Ended, Outbox, decode_news
from hostwise._tickets.tracker import TicketTracker
from tests.state.test_migration_from_2 import SEEN, load
from tests.support.fleet import QUICK, finish, hostwise, write_settings
from tests.support.processes import eventually
from tests.support.web import Reply
from tests.upkeep.conftest import all_bytes, files_of, redis_bytes


def echo(hit):
    return Reply(500 if "fails" in hit.path else 200, f"the page of {hit.path}")


def traces_of(fleet, crawl):
    folders = list(fleet.out.rglob(f"*{crawl.id}*"))
    return folders + list(files_of(fleet, crawl)) + fleet.redis.client.keys(f"*{crawl.id}*")


def test_no_byte_of_it_is_left_and_its_neighbour_is_whole(fleet, site):
    web, doomed, other = site({"*": echo}), fleet.crawl(max_pages=50, depth=1), fleet.crawl()
    doomed.authorize(web.origin, headers={"X-Token": "confidential-token"})
    for crawl, word in ((doomed, "confidential"), (other, "ordinary")):
        crawl.watch([web.url(f"/{word}/{number}") for number in range(5)], every="1h")
        crawl.submit(Request(web.url(f"/{word}/form"), method="POST", data=word), meta={"for": word}).get(30)
    doomed.enqueue([web.url("/confidential/fails")])
    doomed.wait(60), other.wait(60), doomed.compact()
    doomed.pause()
    unanswered, others_files = doomed.submit(web.url("/confidential/late")), files_of(fleet, other)
    assert b"the page of /confidential/3" in all_bytes(fleet)

    assert doomed.delete(erase=True) == []
    assert (traces_of(fleet, doomed), b"confidential" in all_bytes(fleet)) == ([], False)
    assert unanswered.get(30).reason == "the crawl was deleted"
    assert files_of(fleet, other).items() >= {n: s for n, s in others_files.items() if "warc" in n}.items()
    assert other.body(web.url("/ordinary/3")) == b"the page of /ordinary/3"
    assert len(list(other.items())) == 6
    with pytest.raises(UsageError, match="no crawl is called"):
        fleet.crawler.crawl(doomed.name, create=False)


def test_without_erase_the_warc_files_stay(fleet, site):
    crawl = fleet.crawl()
    crawl.submit(site().url()).get(30)
    crawl.wait(30)
    crawl.delete()
    assert {name.partition("/")[0] for name in files_of(fleet, crawl)} == {"warc"}


def test_an_answer_that_was_on_its_way_leaves_nothing(fleet, site):
    is_erased = threading.Event()
    web = site({"/slow": lambda hit: is_erased.wait(30) and Reply(body="latecomer"), "*": Reply(body="latecomer")})
    crawl, other = fleet.crawl(), fleet.crawl()
    crawl.enqueue([*web.urls(20), web.url("/slow")])
    eventually(lambda: web.hits("/slow"))
    crawl.delete(erase=True)
    is_erased.set()
    web.routes["/other"] = Reply(body="after it")
    other.submit(web.url("/other")).get(30)  # on the same host, so that turn has committed
    other.wait(30)
    eventually(lambda: not traces_of(fleet, crawl))
    assert b"latecomer" not in all_bytes(fleet)


def test_a_result_that_a_worker_was_bringing_to_a_ticket_leaves_nothing(redis, tmp_path, monkeypatch):
    with Crawler(redis=redis.url, out=tmp_path / "out") as crawler:
        crawl, other = crawler.crawl("doomed"), crawler.crawl("other")
        state, held = crawler._deployment.state, []
        ticket = crawl.submit("http://a.test/confidential")
        other.submit("http://a.test/ordinary")
        expire = state.frontier.expire

        def expire_beside_a_quick_worker(crawl_id):
            expire(crawl_id)
            held.extend(chain.from_iterable(Outbox(state.database).take(state.database.prefixes)))

        monkeypatch.setattr(state.frontier, "expire", expire_beside_a_quick_worker)
        other.delete()
        crawl.delete(erase=True)
        assert (b"confidential" in redis_bytes(redis.client), b"ordinary" in redis_bytes(redis.client)) == (False, True)

        endings = [news for news in map(decode_news, held) if isinstance(news, Ended)]
        assert len(endings) == 2
        TicketTracker(state, crawler._deployment.settings).settle(endings)
        assert b"confidential" not in redis_bytes(redis.client)
        assert ticket.get(30).reason == "the crawl was deleted"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("finisher", ["a worker", "the same call"])
def test_an_erase_that_is_cut_short_is_finished(fleet, site, monkeypatch, finisher):
    crawl = fleet.crawl()
    crawl.enqueue(site().urls(3))
    finish(crawl)

    def die(*_):
        raise Killed

    with monkeypatch.context() as patch:
        for store in (FolderBlobs, S3Blobs):
            patch.setattr(store, "erase", die)
        with pytest.raises(Killed):
            crawl.delete(erase=True)
    assert files_of(fleet, crawl)
    if finisher == "the same call":
        fleet.crawler.crawl(crawl.name).delete(erase=True)
    eventually(lambda: not traces_of(fleet, crawl), 0 if finisher == "the same call" else 30)


def test_the_command_also_erases_its_export_and_the_embedded_servers_files(site, tmp_path):
    web = site({"*": echo})
    write_settings(tmp_path, QUICK)
    for name in ("ordinary", "confidential"):
        hostwise("crawl", web.url(f"/{name}/page"), "--name", name, cwd=tmp_path)
    assert "is erased" in hostwise("delete", "--erase", "--name", "confidential", cwd=tmp_path).stdout
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert [path for path in files if b"confidential" in path.read_bytes()] == []
    assert len(list(tmp_path.glob("out/warc/*.warc.gz"))) == 1
    assert hostwise("cat", web.url("/ordinary/page"), cwd=tmp_path).stdout == "the page of /ordinary/page"


def test_a_file_from_format_2_is_named_while_it_stays_and_goes_with_its_last_crawl(redis, tmp_path):
    load(redis, out := tmp_path / "out")
    shared = sorted(f"warc/{path.name}" for path in out.glob("warc/*"))
    done = hostwise("delete", "--erase", "--name", "shop", "--json", "--redis", redis.url, cwd=tmp_path)
    assert json.loads(done.stdout)["shared_files"] == shared
    with Crawler(redis=redis.url, out=out) as crawler:
        *others, last = crawler.crawls()
        for crawl in others:
            assert crawl.delete(erase=True) == shared
        assert {id: last.body(id).decode() for id in SEEN["crawls"][last.name]["bodies"]} == SEEN["crawls"][last.name][
            "bodies"
        ]
        assert last.delete(erase=True) == []
        with pytest.raises(HostwiseError, match="has been deleted"):
            last.delete()
    assert list(out.glob("*/*")) == [out / "one-crawl/keys.jsonl"]
