import pytest

from hostwise._core.frontier.redirects import redirected
from hostwise._core.frontier.rules import CrawlRules
from hostwise._model.records import Entry
from hostwise._settings.crawl_options import CrawlOptions


class Spec:
    id = "crawl"

    def __init__(self, **options):
        self.crawl_options = lambda: CrawlOptions(**options)


@pytest.mark.parametrize(
    ("scope", "stored_key", "inside", "outside"),
    [
        ("host", "www.shop.test", "shop.test/a", "blog.shop.test/"),
        ("host", "shop.test", "www.shop.test/a", "www.www.shop.test/"),
        ("host", "www.github.io", "www.github.io/", "github.io/"),
        ("prefix", "www.shop.test/a/", "shop.test/a/b", "shop.test/ab"),
        ("prefix", "shop.test/a/", "shop.test/a?page=2", "shop.test/"),
        ("domain", "shop.test", "blog.shop.test/", "other.test/"),
    ],
)
def test_a_site_is_one_with_and_without_www_under_the_keys_that_are_stored(scope, stored_key, inside, outside):
    rules = CrawlRules(Spec(scope=scope))
    assert rules.scope_key(f"https://{stored_key.removesuffix('/')}/page.html") == stored_key
    assert stored_key in rules.scope_keys(f"https://{inside}")
    assert stored_key not in rules.scope_keys(f"https://{outside}")


@pytest.mark.parametrize(
    ("source", "target", "key"),
    [
        ("club.test/", "platform.test/our-club", "platform.test/our-club/"),
        ("club.test/", "platform.test/our-club/", "platform.test/our-club/"),
        ("club.test/", "platform.test/our.club?from=x", "platform.test/our.club/"),
        ("club.test/", "platform.test/club.html", "platform.test/club.html/"),
        ("club.test/", "platform.test/clubs/ours", "platform.test/clubs/ours/"),
        ("old.test/", "new.test/index.php?lang=en", "new.test/"),
        ("old.test/docs/", "new.test/v2/intro.html", "new.test/v2/"),
        ("old.test/docs/intro", "new.test/docs/intro", "new.test/docs/"),
    ],
)
def test_a_redirected_seed_adds_no_strangers_pages_to_a_prefix(source, target, key):
    rules = CrawlRules(Spec(scope="prefix"))
    seed = redirected(Entry(f"https://{source}"), 301, f"https://{target}")
    assert rules.scope_key(rules.folder_root(seed, []) or rules.scope_root(seed)) == key


def test_a_session_in_a_folder_name_is_tracking():
    url = "https://h.test/(X(1)S(lit3py55t21z5v55))/a.aspx"
    assert CrawlRules(Spec(strip_tracking=True)).clean(url) == "https://h.test/a.aspx"
