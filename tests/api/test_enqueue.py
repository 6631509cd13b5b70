"""Getting URLs in. No worker runs."""

import subprocess
import sys

import pytest

from hostwise import Crawler, HostwiseError, UsageError
from tests.support.fleet import fleet_of
from tests.support.processes import eventually, free_port


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with fleet_of(tmp_path_factory.mktemp("fleet"), workers=0) as fleet:
        yield fleet


def test_spellings_of_one_url_are_duplicates_and_a_bad_url_is_refused_alone(fleet):
    urls = ["http://h.test:80/", "HTTP://H.test/#top", "http://a..test/", None, "ftp://h.test/", "http://h.test/"]
    receipt = fleet.crawl().enqueue(urls)
    assert (receipt.accepted, receipt.duplicates) == (1, 2)
    assert [url for url, _ in receipt.rejected] == ["http://a..test/", "None", "ftp://h.test/"]
    assert all(rejection.reason for rejection in receipt.rejected)


def test_a_password_in_a_refused_url_is_not_echoed(fleet):
    assert "hunter22" not in repr(fleet.crawl().enqueue(["http://user:hunter22@h.test/"]).rejected[0])


def test_a_lone_string_is_one_url(fleet):
    assert fleet.crawl().enqueue("http://h.test/").accepted == 1


def test_input_is_streamed_and_kept_when_its_source_fails(fleet):
    crawl, seen_waiting = fleet.crawl(), []

    def source():
        yield from (f"http://h{n % 7}.test/{n}" for n in range(30_500))
        seen_waiting.append(crawl.status().waiting)
        raise OSError("the feed broke")

    with pytest.raises(OSError, match="the feed broke"):
        crawl.enqueue(source())
    assert seen_waiting[0] >= 20_000
    assert crawl.status().waiting == 30_500


def test_urls_do_not_wait_for_a_silent_source(fleet):
    crawl = fleet.crawl()

    def source():
        yield from ("http://h.test/1", "http://h.test/2")
        eventually(lambda: crawl.status().waiting == 2)
        yield "http://h.test/3"

    assert crawl.enqueue(source()).accepted == 3


@pytest.mark.parametrize(
    "arguments",
    [{"priority": 1001}, {"priority": "5"}, {"meta": [1]}, {"meta": {"a": object()}}, {"meta": {"a": "x" * 70_000}}],
)
def test_a_bad_priority_or_meta_is_an_error_that_names_it(fleet, arguments):
    with pytest.raises(UsageError, match=next(iter(arguments))):
        fleet.crawl().enqueue(["http://h.test/"], **arguments)


def test_meta_comes_back_whole(fleet):
    crawl, meta = fleet.crawl(), {"big": 2**70, "text": "é\x00\x1b", "nested": {"list": [1.5, None]}}
    crawl.enqueue(["http://h.test/"], meta=meta)
    crawl.cancel()
    assert crawl.result("http://h.test/").meta == meta


def test_options_that_are_not_given_keep_their_stored_values(fleet):
    fleet.crawler.crawl("kept", depth=2, scope="domain")
    fleet.crawler.crawl("kept", depth=3)
    assert fleet.crawler.crawl("kept").runs.spec().options == {"depth": 3, "scope": "domain"}


@pytest.mark.parametrize(
    ("name", "options", "named"),
    [("a", {"dept": 1}, "did you mean depth"), ("a", {"depth": -1}, "depth"), ("", {}, "name"), ("{x}", {}, "name")],
)
def test_a_bad_crawl_option_is_an_error_that_names_it(fleet, name, options, named):
    with pytest.raises(UsageError, match=named):
        fleet.crawler.crawl(name, **options)


def test_wait_times_out(fleet):
    crawl = fleet.crawl()
    crawl.enqueue(["http://h.test/"])
    with pytest.raises(TimeoutError):
        crawl.wait(timeout=0.1)
    assert "No worker is running" in str(crawl.why("http://h.test/"))


def test_an_unreachable_redis_is_named_without_its_password():
    with pytest.raises(HostwiseError, match=r"cannot use Redis at redis://\*\*\*@127.0.0.1"):
        Crawler(redis=f"redis://:hunter22@127.0.0.1:{free_port()}/0")


def test_importing_patches_nothing():
    names = "import hostwise, hostwise.app, hostwise_backoff; [getattr(hostwise, name) for name in hostwise.__all__]"
    check = "from gevent import monkey; assert not monkey.is_anything_patched()"
    subprocess.run([sys.executable, "-c", f"{names}; {check}"], check=True)
