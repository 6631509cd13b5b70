from tests.render.pages import app


def test_a_watched_page_whose_script_leads_on_counts_as_a_redirect(fleet, site):
    own, away = app("show('own')"), app("show('wait'); location = '/there'")
    web = site({"/": [own, away, away, own], "/there": app("show('there')")})
    (crawl := fleet.crawl(render="always")).watch([web.url()], every="1h")
    for shown in ("own", "there", "there", "own"):
        crawl.wait(timeout=120)
        assert [item["app"] for item in crawl.items()] == [shown]
        assert crawl.page(web.url()).css("#app")[0].text() == shown
        crawl.refresh()
    crawl.wait(timeout=120)
    assert [change.kind for change in crawl.changes()] == ["new", "changed", "changed"]
