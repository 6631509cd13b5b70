from hostwise._api.robots import copies_of, expire_copies
from hostwise._core.state.sites import NAME_FIELD, Site

HOST, ORIGIN = "a.test", "https://a.test"
TDMREP = f"{ORIGIN}/.well-known/tdmrep.json"


def test_tdmrep_is_not_listed_as_a_robots_txt_but_is_read_again_with_it(bench):
    state, now = bench.state, bench.state.now()
    for field in (NAME_FIELD, ORIGIN, TDMREP):
        state.sites.save(HOST, field, Site("known", now, now + 3600))
    assert [copy.origin for copy in copies_of(state, HOST)] == [ORIGIN]
    assert expire_copies(state, {ORIGIN}) == 1
    sites = state.hosts.read([HOST])[0].sites
    assert [field for field, site in sites.items() if site.until > now] == [NAME_FIELD]
