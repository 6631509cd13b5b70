"""`--render auto` beside `always`, on a mixed web with one host of each kind.

python -m tests.bench.render_auto [--pages 40]
"""

import argparse

from hostwise import Crawler
from tests.bench.plan import scratch
from tests.render.mixed_web import KINDS, host
from tests.support.web import sites


def crawl_with(mode, seeds):
    """The pages that were found, and those that were rendered."""
    with scratch() as folder, Crawler.local(folder, allow_private=True, politeness={"delay": 0}) as crawler:
        crawl = crawler.crawl(render=mode, depth=2)
        crawl.enqueue(seeds)
        crawl.wait()
        pages = {page.url: page.rendered for page in crawl.pages()}
    return set(pages), {url for url, is_rendered in pages.items() if is_rendered}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=40, help="for each host")
    pages = parser.parse_args().pages
    with sites() as site:
        webs, hidden, static = zip(*(host(site, kind, pages) for kind in KINDS), strict=True)
        seeds, hidden, static = [web.url() for web in webs], set().union(*hidden), set().union(*static)
        found, rendered = crawl_with("auto", seeds)
        print(f"auto rendered {len(rendered & static)} of {len(static)} static pages", flush=True)
        everything, _ = crawl_with("always", seeds)
    print(f"auto found {len(found & everything)} of the {len(everything)} pages that always found")
    print(f"and {len(found & hidden)} of the {len(everything & hidden)} that only a script links to")


if __name__ == "__main__":
    main()
