"""How much web content is read. Each limit is above what real sites need, and bounds time or memory."""

from typing import Final

_KIB: Final = 1024
_MIB: Final = 1024 * _KIB

MAX_URL_LENGTH: Final = 16 * _KIB  # after percent-encoding; nginx and Apache accept half of this
MAX_HOST_LENGTH: Final = 253  # RFC 1035 §2.3.4
MAX_LABEL_LENGTH: Final = 63

MAX_LINKS_PER_PAGE: Final = 100_000  # distinct references, for pages and for requisites each
MAX_MENTIONS_PER_PAGE: Final = 300_000  # tags that can hold a link, and requisites, with their repeats
MAX_LINK_BYTES_PER_PAGE: Final = 32 * _MIB  # the total length of the links; a long <base> multiplies it
MAX_TAGS_PER_PAGE: Final = 1_000_000
MAX_ATTRIBUTES_PER_TAG: Final = 256
MAX_INNER_DOCUMENT_NESTING: Final = 3  # `srcdoc` and <noscript>, each of which is scanned once more

MAX_ROBOTS_BYTES: Final = 1 * _MIB  # RFC 9309 §2.5 asks for 500 KiB

MAX_SITEMAP_BYTES: Final = 100 * _MIB  # after gunzip; sitemaps.org allows 50 MiB
MAX_SITEMAP_URLS: Final = 1_000_000  # in one file; sitemaps.org allows 50,000
MAX_SITEMAP_NESTING: Final = 5  # indexes that list indexes; sitemaps.org allows one level

# Past these, a discovered link is taken for a trap.
MAX_LINK_LENGTH: Final = 4 * _KIB
MAX_PATH_DEPTH: Final = 32
