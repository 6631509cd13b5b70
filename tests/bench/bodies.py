"""Large bodies: the peak memory of the largest process, and the proof that each body came through whole."""

import base64
import gzip
import hashlib
import json
import random
import zipfile

from tests.bench.crawlers import HOSTWISE, Job, hostwise_command
from tests.bench.meter import measure
from tests.bench.nginx_web import FileWeb
from tests.bench.plan import note, scratch
from tests.bench.report import Figure
from tests.bench.web import require

_MEGABYTE = 10**6
_MOST_MIB = 400


def many_bodies(plan):
    """The hosts all answer at once."""
    hosts = plan.scaled(200)
    with scratch() as files:
        plain = _write_noise(files / "noise.bin", 20)
        (packed := files / "page.html.gz").write_bytes(gzip.compress(b"<p>" + b"a" * 20 * _MEGABYTE))
        pages = FileWeb(hosts, file=packed, content_type="text/html")
        for what, job in (
            ("20 MB", Job(FileWeb(hosts, file=plain, content_type="application/octet-stream"))),
            ("20 MB gzipped to 20 KB", Job(pages)),
            ("20 MB gzipped to 20 KB, read for links", Job(pages, follows_links=True)),
        ):
            with scratch() as folder:
                cost, _ = _crawl(plan, job, folder)
            yield _peak(f"{hosts} hosts × {what}", cost)


def one_huge_body(plan):
    from tests.support.s3 import s3_server

    megabytes = plan.scaled(2000, least=20)
    with scratch() as files:
        web = FileWeb(1, file=_write_noise(files / "noise.bin", megabytes), content_type="application/octet-stream")
        with scratch() as folder:
            yield from _through(plan, web, folder, f"{megabytes:,} MB, in a folder", (), {})
        with scratch() as folder, s3_server(folder / "s3") as s3:
            flags = ("--set", f"storage.url=s3://{s3.bucket}/bench", "--set", f"storage.endpoint={s3.endpoint}")
            yield from _through(plan, web, folder, f"{megabytes:,} MB, on S3", flags, s3.environment)


def _through(plan, web, folder, what, flags, environment):
    job = Job(web, hostwise_flags=(*flags, "--set", f"http.max_body={web.file.stat().st_size}"))
    cost, url = _crawl(plan, job, folder, environment)
    yield _peak(f"{what}: crawl", cost)

    def run(*words, stdout=None):
        command = [*HOSTWISE, *words, "--out", folder / "out", *flags]
        return measure(command, folder, environment=environment, stdout=stdout)

    with (folder / "printed").open("wb") as printed:
        yield _peak(f"{what}: cat", run("cat", url, stdout=printed))
    _require_copy(folder / "printed", web.file)
    yield _peak(f"{what}: export --format files", run("export", "--format", "files", "--to", folder / "files"))
    _require_copy(next((folder / "files").rglob("*.bin")), web.file)
    yield _peak(f"{what}: export --format wacz", run("export", "--format", "wacz", "--to", folder / "crawl.wacz"))
    with zipfile.ZipFile(folder / "crawl.wacz") as package, gzip.open(package.open("archive/data.warc.gz")) as warc:
        require(warc.seek(0, 2) > web.file.stat().st_size, "the WACZ file lacks the body")


def _crawl(plan, job, folder, environment=None):
    """Return the cost, and the first URL."""
    with job.web.serving(folder) as server:
        cost = measure(hostwise_command(plan.adjusted(job), server, folder), folder, environment=environment)
        server.check_all_fetched()
    note(f"  crawled in {cost.wall:.1f} s; CPU {cost.cpu:.1f} s; peak {cost.peak / 2**20:.0f} MiB")
    results = [json.loads(line) for line in (folder / "out" / "results.jsonl").read_text().splitlines()]
    wanted = _digest(job.web.file)
    whole = sum(row["outcome"] == "fetched" and row["digest"] == wanted and bool(row["warc"]) for row in results)
    require(whole == job.web.hosts, f"{whole} of {job.web.hosts} bodies were stored: {results[0]}")
    return cost, server.url(0, 0)


def _peak(label, cost):
    return Figure(label, cost.peak / 2**20, "{:,.0f} MiB", at_most=_MOST_MIB)


def _write_noise(path, megabytes):
    """No compressor shrinks it, and no two megabytes are alike."""
    noise = random.Random(0).randbytes(_MEGABYTE)
    with path.open("wb") as file:
        file.writelines(noise[turn:] + noise[:turn] for turn in range(megabytes))
    return path


def _digest(path):
    with path.open("rb") as file:
        return "sha1:" + base64.b32encode(hashlib.file_digest(file, "sha1").digest()).decode()


def _require_copy(copy, original):
    require(_digest(copy) == _digest(original), f"{copy.name} differs from what was served")
    copy.unlink()
