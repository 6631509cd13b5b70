"""Chromium is the referee. It loads pages over its own network, and a crawl must ask the server for the same files."""

import mimetypes
import re
import time
from pathlib import Path
from urllib.parse import urldefrag

import pytest
from playwright.sync_api import sync_playwright

from tests.real_web.loading_pages import SITES, typed
from tests.render.docsify_site import DOCSIFY
from tests.support.programs import require_program
from tests.support.web import Reply, sites

PYTHON_DOC = Path("/usr/share/doc/python3-doc/html")
THEMES = "".join(f"<link rel=stylesheet href=themes/{name}.css>" for name in ("vue", "buble", "dark", "dolphin"))
REAL_SITES = {"python": PYTHON_DOC, "docsify": DOCSIFY}
REAL_PAGES = ["/python/index.html", "/python/library/pathlib.html", "/docsify/index.html"]
MADE = {name: site if isinstance(site, dict) else {"index.html": site} for name, site in SITES.items()}
MADE["docsify"] = {"index.html": f"{THEMES}<div id=app></div><script src=docsify.min.js></script>"}
STARTS = [*(f"/{name}/index.html" for name in SITES), *REAL_PAGES]
PATIENCE = 20  # seconds, which pass only if Chromium and the crawl disagree
LINKS = "[...document.links].map(link => link.href)"


def serve(hit):
    _, folder, name = hit.path.split("/", 2) if hit.path.count("/") > 1 else ("", "", "")
    path = name.partition("?")[0]
    body = MADE.get(folder, {}).get(name)
    if body is None and folder in REAL_SITES and (file := REAL_SITES[folder] / path).is_file():
        body = file.read_bytes()
    content_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
    return body if isinstance(body, Reply) else typed(f"{content_type}; charset=utf-8", body or "")


def await_requests(tab, web, folder, expected):
    """Some requests come after a page has loaded."""
    wanted, deadline = in_folder(expected, folder) - alternatives(folder), time.monotonic() + PATIENCE
    while wanted - in_folder(web.paths(), folder) and time.monotonic() < deadline:
        tab.wait_for_timeout(20)
    tab.wait_for_timeout(50)  # for any that we did not expect
    # A refresh that is still under way would interrupt the next page's navigation.
    documents = [hit.path for hit in web.hits() if hit.headers["Sec-Fetch-Dest"] == "document"]
    while tab.url != web.url(documents[-1]) and time.monotonic() < deadline:
        tab.wait_for_timeout(20)


def load_in_chromium(web, expected):
    """Return the real pages' links."""
    # A request that is not for `web` goes to a proxy whose name does not resolve.
    only_the_site = [
        f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {web.host}",
        "--proxy-server=http://no-route.invalid",
        f"--proxy-bypass-list=<-loopback>;{web.host}:{web.port}",
        "--disable-quic",
    ]
    links = {}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"), args=only_the_site)
        tab = browser.new_page()
        for start in STARTS:
            tab.goto(web.url(start), wait_until="load" if start in REAL_PAGES else "commit", timeout=60_000)
            if start in REAL_PAGES:
                links[start] = tab.evaluate(LINKS)
            else:
                await_requests(tab, web, start.split("/")[1], expected)
        browser.close()
    return links


@pytest.fixture(scope="module")
def seen(fleet):
    """The paths that Chromium asked for, those that a crawl asked for, and the links that each saw."""
    if not (PYTHON_DOC.is_dir() and DOCSIFY.is_dir()):
        require_program("python3-doc and docsify")
    with sites() as start:
        web = start({"*": serve})
        other_sites = f"^(?!{re.escape(web.origin)}/)"
        results = fleet.run(map(web.url, STARTS), requisites=True, keep_links=True, exclude=other_sites)
        ours = set(web.paths())
        web.log.clear()
        their_links = load_in_chromium(web, ours)
        # What scripts fetch is for --render to find.
        theirs = {h.path for h in web.hits() if h.headers["Sec-Fetch-Dest"] != "empty" or h.headers["Sec-Purpose"]}
        return theirs, ours, {path: (their_links[path], results[web.url(path)].links) for path in REAL_PAGES}


def alternatives(folder):
    return set(re.findall(r"\balt\d*\.\w+", str(MADE[folder])))


def in_folder(paths, folder):
    return {path.removeprefix(f"/{folder}/") for path in paths if path.startswith(f"/{folder}/")}


@pytest.mark.parametrize("name", SITES)
def test_a_crawl_loads_what_chromium_loads_and_the_alternatives(seen, name):
    theirs, ours = in_folder(seen[0], name), in_folder(seen[1], name)
    assert len(theirs) > 1
    assert ours == theirs | alternatives(name)


@pytest.mark.parametrize("name", REAL_SITES)
def test_a_crawl_misses_nothing_that_chromium_loads_of_a_real_site(seen, name):
    theirs, ours = in_folder(seen[0], name), in_folder(seen[1], name)
    assert len(theirs) > 5
    assert theirs <= ours


@pytest.mark.parametrize("path", REAL_PAGES[:2])
def test_a_crawl_finds_every_link_that_chromium_has(seen, path):
    theirs, ours = seen[2][path]
    assert len(theirs) > 20
    assert {urldefrag(link).url for link in theirs if link.startswith("http")} <= set(ours)
