"""Bounds on what a server can make us hold or do. Each is above what real servers send."""

MAX_HEAD_BYTES = 256 * 1024  # a status line with its headers; also chunk extensions and trailers between two data bytes
MAX_INTERIM_RESPONSES = 20  # 1xx responses before the final one
MAX_RESUMES = 100  # in one fetch; each must bring more bytes
MAX_RESTARTS = 2  # of a download whose file changed, or whose server ignores Range

MAX_ADDRESSES_TRIED = 4  # of one name, in one connection attempt
MAX_LOOKUPS = 4096  # under way at once; each may hold a thread
MAX_CACHED_NAMES = 10_000
NAME_CACHE_SECONDS = 60.0

MAX_COOKIES = 180  # of one registered domain
MAX_COOKIE_BYTES = 4096  # name and value
MAX_COOKIE_ATTRIBUTE_BYTES = 1024
MAX_COOKIE_HEADER_BYTES = 8000  # common servers answer 400 to a header line above 8 KiB
MAX_COOKIE_SECONDS = 400 * 86400
