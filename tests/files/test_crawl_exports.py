"""Real crawls, written out and opened with the tools that users would."""

import gzip
import io
import json
import random
import time
import zipfile
from datetime import datetime
from pathlib import Path

import pyarrow.parquet
import pytest
import requests

from hostwise import Request
from hostwise._export.targets import replacing
from hostwise._render.renderings import Rendering, Renderings
from tests.files.replay import replaying, run_tool
from tests.files.samples import checked_records
from tests.support.fleet import fleet_of
from tests.support.web import Reply, redirect
from tests.web.pdfs import LOCKED, pdf, saying

MANUAL = Path("/usr/share/doc/python3/html")
TARBALL = gzip.compress(random.Random(0).randbytes(2000))


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


def crawled(fleet, requests):
    crawl = fleet.crawl()
    crawl.enqueue(requests)
    crawl.wait(90)
    return crawl


def gzipped(body, content_type="text/html"):
    return Reply(body=gzip.compress(body, mtime=0), headers={"Content-Encoding": "gzip", "Content-Type": content_type})


def files_in(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_packed_file_comes_out_as_the_same_bytes(fleet, site, tmp_path):
    described = Reply(body=TARBALL, headers={"Content-Encoding": "gzip", "Content-Type": "application/x-gzip"})
    routes = {"/tool.tar.gz": described, "/twice.tar.gz": gzipped(TARBALL, "application/x-gzip")}
    web = site(routes | {"/page.html": gzipped(b"<p>text")})
    crawl = crawled(fleet, map(web.url, web.routes))
    assert crawl.export(tmp_path, format="files") == 3
    assert files_in(tmp_path) == {"tool.tar.gz": TARBALL, "twice.tar.gz": TARBALL, "page.html": b"<p>text"}
    assert fleet.cli("cat", web.url("/tool.tar.gz"), "--name", crawl.name, text=False).stdout == TARBALL


def test_two_posts_to_one_url_are_two_files(fleet, site, tmp_path):
    web = site({"/a.html": lambda hit: Reply(body=hit.body or b"got")})
    url = web.url("/a.html")
    posts = [Request(url, method="POST", data=body) for body in (b"one", b"two")]
    assert crawled(fleet, [url, *posts, Request(url, method="HEAD")]).export(tmp_path, format="files") == 3
    assert sorted(files_in(tmp_path).values()) == [b"got", b"one", b"two"]


def test_results_in_parquet_are_those_in_json_lines_with_types(fleet, site, tmp_path):
    web = site({"/gone": Reply(404)})
    crawl = crawled(fleet, [Request(web.url("/"), meta={"k": [1]}), web.url("/gone")])
    fleet.cli("export", "--format", "parquet", "--linked-from", "--to", tmp_path / "results", "--name", crawl.name)
    rows = {row["url"]: row for row in pyarrow.parquet.read_table(tmp_path / "results").to_pylist()}
    crawl.export(lines := io.BytesIO(), linked_from=True)
    for line in map(json.loads, lines.getvalue().splitlines()):
        row = rows.pop(line["url"])
        assert row.pop("fetched_at") == crawl.result(line["url"]).fetched_at
        as_json = {name: json.loads(row[name]) for name in ("meta", "usage")}
        assert row | as_json | {"fetched_at": line["fetched_at"]} == line
    assert rows == {}


def test_the_python_tutorial_becomes_a_corpus_with_each_page_once(fleet, site, tmp_path, caplog):
    pages = {f"/{path.name}": path.read_bytes() for path in (MANUAL / "tutorial").glob("*.html")}
    routes = {path: gzipped(body) for path, body in pages.items()}
    routes |= {"/classes.html?copy": routes["/classes.html"], "/mislabelled": Reply(body=b"%PDF-1.4")}
    web = site(routes | {"/logo.png": Reply(headers={"Content-Type": "image/png"})})
    assert crawled(fleet, map(web.url, web.routes)).export(tmp_path, format="markdown") == len(pages) > 10
    corpus = files_in(tmp_path)
    assert corpus.keys() - {f"{path[1:]}.md" for path in pages} == {name for name in corpus if name.startswith("index")}
    classes = corpus["classes.html.md"].decode()
    assert classes.startswith(f'---\nurl: "{web.url("/classes.html")}"\n')
    assert "\n# 9. Classes" in classes
    assert "<div" not in classes
    assert f"{web.url('/mislabelled')} is left out" in caplog.text


def test_pdfs_join_the_corpus_and_one_that_is_locked_is_named(fleet, site, tmp_path, caplog):
    def file(body, kind):
        return Reply(body=body, headers={"Content-Type": f"application/{kind}"})

    routes = {"/a.pdf": file(pdf(saying("Fares")), "pdf"), "/b.pdf": file(pdf(saying("Ports")), "octet-stream")}
    web = site(routes | {"/locked.pdf": file(LOCKED, "pdf"), "/tool.bin": file(TARBALL, "octet-stream")})
    assert crawled(fleet, map(web.url, web.routes)).export(tmp_path, format="markdown") == 2
    assert {name: body.split()[-1] for name, body in files_in(tmp_path).items()} == {
        "a.pdf.md": b"Fares",
        "b.pdf.md": b"Ports",
    }
    assert caplog.messages == [f"{web.url('/locked.pdf')} is left out: the PDF was not read: it is encrypted"]


def test_a_page_that_is_too_long_is_converted_in_part_and_says_so(fleet, site, tmp_path, monkeypatch):
    monkeypatch.setattr("hostwise._export.corpus.LARGEST_PAGE", 20)
    web = site({"/long.html": Reply(body="<p>start" + " " * 20 + "end"), "/short.html": Reply(body="<p>all")})
    assert crawled(fleet, map(web.url, web.routes)).export(tmp_path, format="markdown") == 2
    corpus = files_in(tmp_path)
    assert corpus["long.html.md"].rstrip().endswith(b"truncated: true\n---\n\nstart")
    assert b"truncated" not in corpus["short.html.md"]


def test_a_body_that_cannot_be_decoded_is_written_as_it_was_sent(fleet, site, tmp_path):
    # Only its checksum is wrong, so the fetch, which goes by the size at its end, takes it for whole.
    packed = gzip.compress(random.Random(0).randbytes(50_000).hex().encode())
    damaged = packed[:-8] + bytes(4) + packed[-4:]
    web = site({"/a.bin": Reply(200, damaged, {"Content-Encoding": "gzip", "Content-Type": "image/png"})})
    assert crawled(fleet, [web.url("/a.bin")]).export(tmp_path, format="files") == 1
    assert files_in(tmp_path) == {"a.bin~undecoded": damaged}


def test_an_export_that_fails_spares_the_file_behind_a_link(tmp_path):
    (file := tmp_path / "file").write_bytes(b"old")
    (link := tmp_path / "link").symlink_to(file)
    with pytest.raises(KeyboardInterrupt), replacing(link):
        raise KeyboardInterrupt
    assert file.read_bytes() == b"old"
    with replacing(link) as stream:
        stream.write(b"new")
    assert (link.is_symlink(), file.read_bytes()) == (True, b"new")


def test_a_wacz_file_is_valid_and_replays(fleet, site, tmp_path):
    web = site(
        {
            "/Docs/?b=1&a=2": gzipped("<title>Café\n menu</title>".encode(), "text/html; charset=utf-8"),
            "/validated": lambda hit: (
                Reply(304, b"") if hit.headers["If-None-Match"] else Reply(200, "kept", {"ETag": '"1"'})
            ),
            "/old": redirect("/validated", 301),
            "/api": lambda hit: Reply(body=b"asked: " + hit.body, headers={"Content-Type": "text/plain"}),
        }
    )
    posts = [{"json": {"page": 1}}, {"json": {"page": 2}}, {"data": {"q": "a b"}}]
    urls = [web.url(path) for path in ("/Docs/?b=1&a=2", "/validated", "/old")]
    crawled(fleet, [web.url("/of-another-crawl")])
    crawl = crawled(fleet, [*urls, *(Request(web.url("/api"), method="POST", **post) for post in posts)])
    time.sleep(1)  # so that a revisit's date is not its original's
    crawl.refresh()
    crawl.wait(90)
    assert [crawl.result(url).outcome for url in urls[:2]] == ["not_modified"] * 2
    web.close()

    fleet.cli("export", "--format", "wacz", "--to", wacz := tmp_path / "crawl.wacz", "--name", crawl.name)

    assert "Validation succeeded" in run_tool("wacz", "validate", "-f", wacz)
    with zipfile.ZipFile(wacz) as package:
        records = checked_records(package.read("archive/data.warc.gz"))
        _, *pages = map(json.loads, package.read("pages/pages.jsonl").splitlines())
    assert {record.fields["WARC-Target-URI"] for record in records[1:]} == {*urls, web.url("/api")}
    assert {page["url"]: page.get("title") for page in pages} == {urls[0]: "Café menu", urls[1]: None}
    with replaying(wacz, tmp_path) as collection, requests.Session() as session:
        session.trust_env = False
        latest = f"{collection}/2999id_/"
        assert session.get(latest + urls[0]).text == "<title>Café\n menu</title>"
        assert session.get(latest + urls[1]).text == "kept"
        moved = session.get(f"{collection}/2999mp_/{urls[2]}")
        assert (moved.text, moved.url.rpartition("/")[2]) == ("kept", "validated")
        answers = [session.post(latest + web.url("/api"), **post).text for post in posts]
        assert answers == ['asked: {"page": 1}', 'asked: {"page": 2}', "asked: q=a+b"]


def test_secrets_are_sent_and_not_archived_and_their_posts_replay(fleet, site, tmp_path):
    def answer(hit):
        text = f"{'ann' if b'ann' in hit.body else 'bob'} {b'hunter2' in hit.body}"
        return Reply(body=text, headers={"Content-Type": "text/plain", "Set-Cookie": "session=hunter2"})

    def posts(password):
        return [{"data": {"user": "ann", "password": password}}, {"json": {"user": {"name": "bob", "pwd": password}}}]

    url = site({"/login": answer}).url("/login")
    crawl = crawled(fleet, [Request(url, method="POST", **post) for post in posts("hunter2")])
    crawl.export(wacz := tmp_path / "crawl.wacz", format="wacz")

    with zipfile.ZipFile(wacz) as package:
        assert b"hunter2" not in package.read("indexes/index.cdx")
        warcs = [package.read("archive/data.warc.gz"), *files_in(fleet.out / "warc").values()]
    assert not [record for warc in warcs for record in checked_records(warc) if b"hunter2" in record.block]
    with replaying(wacz, tmp_path) as collection, requests.Session() as session:
        session.trust_env = False
        replayed = f"{collection}/2999id_/{url}"
        assert [session.post(replayed, **post).text for post in posts("[redacted]")] == ["ann True", "bob True"]
        assert session.post(replayed, **posts("hunter2")[0]).text in ("ann True", "bob True")


def test_a_record_is_dated_when_its_fetch_began(fleet, site):
    web = site({"/slow": Reply(delay=2)})
    crawled(fleet, [web.url("/slow")]).export(wacz := io.BytesIO(), format="wacz")
    *_, response = checked_records(zipfile.ZipFile(wacz).read("archive/data.warc.gz"))
    assert datetime.fromisoformat(response.fields["WARC-Date"]).timestamp() < web.hits()[0].at + 0.9


def test_rendered_pages_with_one_shell_are_exported_as_the_browser_left_them(fleet, site, tmp_path):
    web, renderings = site({"*": Reply(body="<div id=app></div>")}), Renderings(fleet.state)
    urls = [web.url("/a.html"), web.url("/b.html")]
    crawl = crawled(fleet, urls)
    for entry, verdict in fleet.state.results.stream(crawl.id):
        document, screenshot = renderings.write_files(crawl.id, f"<h1>{entry.url[-6]}</h1>".encode(), b"png")
        renderings.save(crawl.id, entry, Rendering(verdict.at, verdict.digest, 0, "", document, entry.url, screenshot))
    crawl = fleet.crawler.crawl(crawl.name, render="auto")

    assert crawl.export(tmp_path / "corpus", format="markdown") == crawl.export(tmp_path / "files", format="files") == 2
    assert files_in(tmp_path / "corpus")["b.html.md"].endswith(b"# b\n")
    files = files_in(tmp_path / "files")
    assert [files[f"a.html{end}"] for end in ("", "~rendered.html", "~screenshot.png")] == [
        b"<div id=app></div>",
        b"<h1>a</h1>",
        b"png",
    ]
