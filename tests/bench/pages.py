"""The benchmarks' pages: 20 KB of HTML with 50 links, different for each URL, which gzip shrinks about 4:1."""

import functools
import itertools
import random

PAGE_BYTES = 20_000
LINKS = 50
ROBOTS = (
    b"User-agent: *\nDisallow: /admin/\nDisallow: /cart/\nDisallow: /search\nDisallow: /*?session=\n"
    b"Allow: /admin/help\n\nUser-agent: greedybot\nDisallow: /\n"
)

_HEAD = (
    b'<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<title>Article %d of site %d</title>\n'
    b'<meta name="viewport" content="width=device-width, initial-scale=1">\n'
    b'<link rel="stylesheet" href="/static/site.css">\n<script defer src="/static/site.js"></script>\n'
    b'</head>\n<body>\n<nav class="site-nav">\n<ul>\n'
)
_TAIL = b"</main>\n</body>\n</html>\n"
_BLOCKS = (
    '<section class="card card-{}">\n  <h2 class="card-title">{}</h2>\n  <p class="card-text">{}.</p>\n</section>\n',
    '<div class="row">\n  <div class="col col-{}"><strong>{}</strong></div>\n  <p class="lead">{}.</p>\n</div>\n',
    '<figure>\n  <img src="/media/{}.jpg" alt="{}" loading="lazy">\n  <figcaption>{}.</figcaption>\n</figure>\n',
    '<blockquote class="quote quote-{}">\n  <cite>{}</cite>\n  <p><em>“{}.”</em></p>\n</blockquote>\n',
)


def path_of(number):
    return f"/articles/{number}/index.html"


def page(host, number, pages):
    """One of a host's `pages`. It links to the next one, so that all can be reached, and to 49 others."""
    draw = random.Random(host << 32 | number)
    count = min(pages, LINKS)
    targets = [(number + step) % pages for step in (1, *draw.sample(range(2, pages + 1), count - 1))]
    links = map(_link, itertools.islice(itertools.cycle(targets), LINKS))
    parts = [_HEAD % (number, host), *links, b"</ul>\n</nav>\n<main>\n"]
    room = PAGE_BYTES - sum(map(len, parts)) - len(_TAIL)
    for block in draw.choices(_blocks(), k=100):
        if len(block) > room:
            break
        parts.append(block)
        room -= len(block)
    return b"".join([*parts, b" " * room, _TAIL])


@functools.cache
def _link(number):
    title = _words(random.Random(number), 2).capitalize()
    return f'  <li class="nav-item"><a class="nav-link" href="{path_of(number)}">{title}</a></li>\n'.encode()


@functools.cache
def _blocks():
    draw = random.Random(0)
    return [
        draw.choice(_BLOCKS).format(draw.randrange(12), _words(draw, 3), _words(draw, draw.randint(8, 36))).encode()
        for _ in range(4000)
    ]


def _words(draw, count):
    vocabulary, weights = _vocabulary()
    return " ".join(draw.choices(vocabulary, cum_weights=weights, k=count))


@functools.cache
def _vocabulary():
    """Made-up words, drawn by Zipf's law as those of a language are."""
    draw = random.Random(0)
    syllables = [consonant + vowel for consonant in "tnsrhldcm" for vowel in "eaoi"]
    words = ["".join(draw.choices(syllables, k=draw.randint(1, 4))) for _ in range(2000)]
    return words, list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
