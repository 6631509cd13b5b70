"""The Python interface of b8850f2, on an embedded deployment."""

import csv
import io
import json
from pathlib import Path

import small_site

from hostwise import Crawler, Page, Receipt, Result, Status, UsageError

site = small_site.serve()
settings = {"allow_private": True, "politeness": {"delay": 0}, "handlers": {"note": "small_site:note"}}

with Crawler.local("out", **settings) as crawler:
    crawl = crawler.crawl("docs", depth=1, keep_links=True)
    receipt = crawl.enqueue([f"{site}/", f"{site}/#top", "ftp://a.test/"], priority=5, meta={"n": 1})
    assert isinstance(receipt, Receipt)
    assert (receipt.accepted, receipt.duplicates, [url for url, why in receipt.rejected]) == (1, 1, ["ftp://a.test/"])
    status = crawl.wait(timeout="90s")
    assert isinstance(status, Status)
    assert status.outcomes == {"fetched": 3, "redirected": 1, "dead": 1, "disallowed": 1}, status
    assert (status.name, status.state, status.waiting, status.done, status.halts) == ("docs", "finished", 0, 6, [])

    home = crawl.result(f"{site}/")
    assert isinstance(home, Result)
    assert (home.status, home.attempts, home.meta, home.etag, len(home.links)) == (200, 1, {"n": 1}, '"1"', 3)
    assert Path("out", home.warc.file).stat().st_size >= home.warc.offset + home.warc.length
    assert crawl.result(f"{site}/extra").meta == {"from": "docs", "status": 200}
    assert crawl.body(f"{site}/old") == b"new"
    assert crawl.why(f"{site}/secret").state == "disallowed"
    assert [result.parent for result in crawl.results(outcome="dead", host="127.0.0.1")] == [f"{site}/"]

    assert crawl.export("all.jsonl") == 6
    assert {json.loads(line)["outcome"] for line in Path("all.jsonl").read_text().splitlines()} == set(status.outcomes)
    table = io.BytesIO()
    assert crawl.export(table, format="csv", outcome=["dead"], linked_from=True) == 1
    [row] = csv.DictReader(io.StringIO(table.getvalue().decode("utf-8-sig")))
    assert (list(row)[:3], row["status"]) == (["url", "outcome", "status"], "404")
    assert site in row["linked_from"]
    assert crawl.export("pages", format="files") == 3

    assert crawl.refresh() == 6
    crawl.wait(90)
    assert crawl.result(f"{site}/").outcome == "not_modified"
    assert crawl.body(f"{site}/").endswith(b"caf\xe9")

    assert [(mark.url, mark.status) for mark in crawler.dead()] == [(f"{site}/gone", 404)]
    assert crawler.forget_dead([f"{site}/gone"]) == 1
    assert crawler.quarantine([f"{site}/new"], "1h", reason="mine") == 1
    assert [mark.reason for mark in crawler.quarantined()] == ["mine"]
    assert crawler.release([f"{site}/new"]) == 1

    assert crawler.block("127.0.0.1", "1h", reason="asked").pause_reason == "asked"
    Path("list.csv").write_text(f"url,tag\n{site}/later,x\n")
    assert crawl.enqueue_file("list.csv").accepted == 1
    assert [(host.host, host.backlog, host.pace) for host in crawler.hosts(paused=True)] == [("127.0.0.1", 1, 0)]
    assert crawler.incidents()[0].cause == "asked"
    crawl.pause()
    assert crawl.status().state == "paused"
    crawl.cancel()
    assert (crawl.wait(30).state, crawl.result(f"{site}/later").outcome) == ("finished", "expired")
    assert crawler.unblock("127.0.0.1").paused_until is None
    crawl.resume()
    crawl.wait(90)
    assert (crawl.result(f"{site}/later").outcome, crawl.result(f"{site}/later").meta) == ("dead", {"tag": "x"})
    assert (list(crawl.failures(stage="note")), crawl.replay()) == ([], 0)
    assert crawl.compact() > 0
    assert crawl.retry(urls=[f"{site}/new"]) == 1
    crawl.wait(90)

    try:
        crawler.crawl("docs", deep=1)
    except UsageError:
        crawl.delete()
    assert crawler.crawls() == []

assert Page(url=site, status=200, headers={}, body=b"made in a test").text == "made in a test"
print("ok")
