"""One crawl of a served web, by hostwise or by Scrapy: the command, its cost, and the proof that it did the work."""

import json
import sys
from dataclasses import dataclass, field

from warcio.archiveiterator import ArchiveIterator

from tests.bench import scrapy_settings
from tests.bench.meter import measure
from tests.bench.pages import page
from tests.bench.web import Web, require

HOSTWISE = [sys.executable, "-P", "-m", "hostwise"]


@dataclass(frozen=True)
class Job:
    web: Web
    delay: float = 0
    follows_links: bool = False
    is_scrapy_tuned: bool = True
    hostwise_flags: tuple[str, ...] = ()
    scrapy_settings: dict = field(default_factory=dict)


def hostwise_command(job, server, folder):
    command = [*HOSTWISE, "crawl", "--from", str(_write_seeds(job, server, folder)), "--out", str(folder / "out")]
    command += ["--allow-private", "--set", f"politeness.delay={job.delay}"]
    if job.follows_links:
        command += ["--depth", str(job.web.pages)]  # no page is this deep, so all are parsed
    if job.web.tls:
        command += ["--set", f"http.ca_bundle={server.ca_file}"]
    return [*command, *job.hostwise_flags]


def run_hostwise(job, server, folder):
    cost = measure(hostwise_command(job, server, folder), folder)
    check_output(server, folder / "out")
    return cost


def run_scrapy(job, server, folder):
    settings = scrapy_settings.BEST if job.is_scrapy_tuned else scrapy_settings.STOCK
    settings = settings | {"DOWNLOAD_DELAY": job.delay} | job.scrapy_settings
    spider = ("links" if job.follows_links else "list") + ("" if job.is_scrapy_tuned else "-stock")
    arguments = [_write_seeds(job, server, folder), spider, json.dumps(settings)]
    environment = {"SSL_CERT_FILE": str(server.ca_file)} if job.web.tls else {}
    cost = measure([sys.executable, "-m", "tests.bench.scrapy_spider", *arguments], folder, environment=environment)
    output, served = (folder / "output.txt").read_text(), server.seen().pages
    require(output.split()[-1:] == [str(served)], f"{served} pages were served, but the spider says: {output[-2000:]}")
    return cost


RUNNERS = {"hostwise": run_hostwise, "Scrapy": run_scrapy}


def check_output(server, out):
    """Every page that the server gave out is in results.jsonl and, byte for byte, in a WARC file."""
    web, served = server.web, server.seen().pages
    places = {server.url(host, number): (host, number) for host in range(web.hosts) for number in range(web.pages)}
    with (out / "results.jsonl").open() as lines:
        fetched = {row["url"] for row in map(json.loads, lines) if row["outcome"] == "fetched"}
    require(len(fetched) == served, f"results.jsonl has {len(fetched)} fetched pages, but {served} were served")
    stored = set()
    for path in out.glob("warc/*.warc.gz"):
        with path.open("rb") as file:
            for record in ArchiveIterator(file):
                url = record.rec_headers["WARC-Target-URI"]
                if record.rec_type == "response" and url in places:
                    require(record.content_stream().read() == page(*places[url], web.pages), f"{url} is stored wrong")
                    stored.add(url)
    require(stored == fetched, f"the WARC files have {len(stored)} of {len(fetched)} pages")


def _write_seeds(job, server, folder):
    (path := folder / "urls.txt").write_text("".join(f"{url}\n" for url in server.urls(int(job.follows_links))))
    return path
