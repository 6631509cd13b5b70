"""A site that nobody here wrote, Debian's python3-doc behind nginx, crawled by hostwise and by wget."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import requests
from warcio.archiveiterator import ArchiveIterator

from tests.support.fleet import hostwise, read_results
from tests.support.processes import eventually, free_port, is_listening, running

DOCS = Path("/usr/share/doc/python3-doc/html")
NGINX = shutil.which("nginx", path=os.environ.get("PATH", "") + ":/usr/sbin")
REQUISITE = re.compile(r"\.(css|js|png|svg)(\?|$)")
CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    types { text/html html; text/css css; text/javascript js; image/png png; image/svg+xml svg; text/xml xml; }
    default_type application/octet-stream;
    gzip on;
    log_format visits '$status $request_uri';
    access_log visits.log visits;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server { listen 127.0.0.1:%d; root %s; }
}
"""


@pytest.fixture
def origin(tmp_path):
    if not (NGINX and DOCS.is_dir() and shutil.which("wget")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs nginx, wget and python3-doc")
    port = free_port()
    (tmp_path / "nginx.conf").write_text(CONFIG % (port, DOCS))
    with running([NGINX, "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]):
        eventually(lambda: is_listening(port))
        yield f"http://127.0.0.1:{port}"


def visits_of(action, origin, folder):
    """What nginx was asked for while `action` ran, as (target, status)."""
    log = folder / "visits.log"
    before = len(log.read_text().splitlines())
    action()
    # nginx logs a request after it has answered, so the last line may be late. It comes before a later request's.
    with requests.Session() as session:
        session.trust_env = False
        session.get(f"{origin}/end-of-visits", timeout=30)
    eventually(lambda: log.read_text().endswith(" /end-of-visits\n"))
    lines = log.read_text().splitlines()[before:-1]
    return [(target, int(status)) for status, target in map(str.split, lines)]


def wget(origin, folder, *flags):
    command = ["wget", "--no-config", "--no-proxy", "-q", "-r", "-l", "inf", *flags, f"{origin}/index.html"]
    # 8: the server answered an error, as it does for the site's dead links.
    assert subprocess.run(command, cwd=folder).returncode in (0, 8)


def stored_bodies(out):
    for file in out.glob("warc/*.warc.gz"):
        with file.open("rb") as stream:
            for record in ArchiveIterator(stream):
                if record.rec_type == "response" and record.http_headers.get_statuscode() == "200":
                    yield record.rec_headers["WARC-Target-URI"], record.content_stream().read()


@pytest.mark.parametrize("requisites", [False, True], ids=["pages", "requisites"])
def test_the_crawl_finds_what_wget_finds_and_stores_it_unchanged(origin, tmp_path, requisites):
    flags = ["--depth", 100, "--allow-private", "--set", "politeness.delay=0", "--set", "politeness.learn=false"]
    flags += ["--requisites"] if requisites else []
    ours = visits_of(lambda: hostwise("crawl", f"{origin}/index.html", *flags, cwd=tmp_path), origin, tmp_path)
    theirs = visits_of(lambda: wget(origin, tmp_path, *(["-p"] if requisites else [])), origin, tmp_path)

    assert len(ours) == len(set(ours)) > 500
    # Even without -p, wget takes images, scripts and styles. hostwise takes them only with --requisites.
    expected = {visit for visit in theirs if requisites or not REQUISITE.search(visit[0])}
    assert set(ours) == expected
    print(f"hostwise asked for {len(ours)} URLs and wget for {len(set(theirs))}")
    out = tmp_path / "out"
    results = read_results(out)
    assert {(url.removeprefix(origin), row["status"]) for url, row in results.items()} == {
        visit for visit in ours if visit[0] != "/robots.txt"
    }

    command = [sys.executable, "-c", "from warcio.cli import main; main()", "check", "-v", *out.glob("warc/*.warc.gz")]
    checked = subprocess.check_output(command, text=True)
    assert len(re.findall("digest pass", checked)) >= len(results)
    stored = set()
    for url, body in stored_bodies(out):
        assert body == (DOCS / unquote(urlsplit(url).path).lstrip("/")).read_bytes(), url
        stored.add(url)
    assert stored == {url for url, row in results.items() if row["outcome"] == "fetched"}
