"""One crawl of a served web, by hostwise, Scrapy or wget: the command, its cost, and the proof that it did the work."""

import gzip
import json
import shutil
import sys
from dataclasses import dataclass, field
from urllib.parse import urljoin

from warcio.archiveiterator import ArchiveIterator

from tests.bench import scrapy_settings
from tests.bench.meter import measure
from tests.bench.web import Web, require

HOSTWISE = [sys.executable, "-P", "-m", "hostwise"]


@dataclass(frozen=True)
class Job:
    web: Web
    delay: float = 0
    follows_links: bool = False
    reads_titles: bool = False
    is_scrapy_tuned: bool = True
    hostwise_flags: tuple[str, ...] = ()
    scrapy_settings: dict = field(default_factory=dict)
    python: str = sys.executable  # whose hostwise it is


def hostwise_command(job, server, folder):
    command = [
        job.python,
        *HOSTWISE[1:],
        "crawl",
        "--from",
        str(_write_seeds(job, server, folder)),
        "--out",
        str(folder / "out"),
    ]
    command += ["--allow-private", "--set", f"politeness.delay={job.delay}"]
    if job.follows_links:
        command += ["--depth", str(job.web.pages)]  # no page is this deep, so all are parsed
    if job.reads_titles:
        command += ["--set", "handlers.titles=tests.bench.handler_code:titles"]
    if job.web.tls:
        command += ["--set", f"http.ca_bundle={server.ca_file}"]
    return [*command, *job.hostwise_flags]


def run_hostwise(job, server, folder):
    cost = measure(hostwise_command(job, server, folder), folder)
    check_output(server, folder / "out")
    if job.reads_titles:
        _check_items(folder / "out", job.web.size)
    return cost


def run_scrapy(job, server, folder):
    settings = scrapy_settings.BEST if job.is_scrapy_tuned else scrapy_settings.STOCK
    settings = settings | {"DOWNLOAD_DELAY": job.delay} | job.scrapy_settings
    spider = "titles" if job.reads_titles else "links" if job.follows_links else "list"
    arguments = [_write_seeds(job, server, folder), spider + "-stock" * (not job.is_scrapy_tuned), json.dumps(settings)]
    environment = {"SSL_CERT_FILE": str(server.ca_file)} if job.web.tls else {}
    cost = measure([sys.executable, "-m", "tests.bench.scrapy_spider", *arguments], folder, environment=environment)
    output, served = (folder / "output.txt").read_text(), server.seen().pages
    require(output.split()[-1:] == [str(served)], f"{served} pages were served, but the spider says: {output[-2000:]}")
    return cost


def run_wget(job, server, folder):
    """Host by host, since it keeps one connection. With a list it reads no robots.txt, so that is in the list."""
    require(wget := shutil.which("wget"), "wget is not installed: `./bootstrap test` installs it")
    with (folder / "urls.txt").open("w") as urls:
        for host in range(job.web.hosts):
            print(urljoin(server.url(host, 0), "/robots.txt"), file=urls)
            urls.writelines(f"{server.url(host, number)}\n" for number in range(job.web.pages))
    command = [wget, "--no-config", "--no-hsts", "--quiet", "--input-file=urls.txt", "--output-document=/dev/null"]
    command += ["--warc-file=wget", "--compression=gzip", "--no-warc-keep-log"]
    cost = measure(command + [f"--ca-certificate={server.ca_file}"] * job.web.tls, folder)
    stored, served = len(_stored_pages(server, [folder / "wget.warc.gz"])), server.seen().pages
    require(stored == served, f"wget's WARC file has {stored} of {served} pages")
    return cost


RUNNERS = {"hostwise": run_hostwise, "Scrapy": run_scrapy, "wget": run_wget}


def check_output(server, out):
    """Every page that the server gave out is in results.jsonl and, byte for byte, in a WARC file."""
    with (out / "results.jsonl").open() as lines:
        fetched = {row["url"] for row in map(json.loads, lines) if row["outcome"] == "fetched"}
    served = server.seen().pages
    require(len(fetched) == served, f"results.jsonl has {len(fetched)} fetched pages, but {served} were served")
    stored = _stored_pages(server, out.glob("warc/*.warc.gz"))
    require(stored == fetched, f"the WARC files lack {len(fetched - stored)} pages: {sorted(fetched - stored)[:3]}")


def _check_items(out, wanted):
    lines = (line for file in out.glob("items/**/*.gz") for line in gzip.decompress(file.read_bytes()).splitlines())
    titled = {page["url"] for page in map(json.loads, lines) if page["items"][0]["title"]}
    require(len(titled) == wanted, f"{len(titled)} of {wanted} pages have an item")


def _stored_pages(server, warc_files):
    web, stored = server.web, set()
    places = {server.url(host, number): (host, number) for host in range(web.hosts) for number in range(web.pages)}
    for path in warc_files:
        with path.open("rb") as file:
            for record in ArchiveIterator(file):
                url = record.rec_headers["WARC-Target-URI"]
                if record.rec_type == "response" and url in places:
                    require(record.content_stream().read() == web.page(*places[url]), f"{url} is stored wrong")
                    stored.add(url)
    return stored


def _write_seeds(job, server, folder):
    (path := folder / "urls.txt").write_text("".join(f"{url}\n" for url in server.urls(int(job.follows_links))))
    return path
