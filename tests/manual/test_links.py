from urllib.parse import unquote, urlsplit

import pytest

from tests.manual.pages import PAGES, ROOT, anchors, links


def leads_somewhere(page, link):
    target = ((ROOT / page).parent / unquote(link.path)).resolve() if link.path else ROOT / page
    return target.exists() and (not link.fragment or link.fragment in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_leads_somewhere(page):
    relative = [link for link in map(urlsplit, links(page)) if not link.scheme]
    assert [link.geturl() for link in relative if not leads_somewhere(page, link)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {link.partition("#")[0] for link in links("README.md")} == {"README.md"}
