"""robots.txt by RFC 9309. Where the RFC is silent, it forgives what Google's parser forgives."""

import html
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from w3lib.encoding import read_bom

from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.rule_tree import RuleTree
from hostwise._web.site_file import SiteFile

_Value = TypeVar("_Value")

_TOKEN = re.compile(r"[^\s/;,(]*")
_CONTACT = re.compile(r"(?<![^\s;,(])(?:\+?https?:|\+?www\.|[^\s;,()@]++@)[^\s;,()]*+")
_BROWSER_WORD = (
    r"(?:Mozilla|Opera|AppleWebKit|KHTML|Gecko|Presto|Trident|MSIE|Konqueror|(?:Headless)?Chrom(?:e|ium)|CriOS|Safari"
    r"|Firefox|FxiOS|Edg(?:e|A|iOS)?|OPR|Vivaldi|SamsungBrowser|Version|Mobile|Build|Ubuntu)(?![\w-])"
)
# Where a bot puts its name in a browser's user agent, from the surest place to the least sure.
_BOT_NAMES = [
    re.compile(rf"{before}(?!{_BROWSER_WORD})({name})", re.ASCII | re.IGNORECASE)
    for before, name in (
        (r"\bcompatible[;,]\s*+", r"[a-z][\w.-]*"),
        (r"(?<![\w.-])", r"[\w.-]*(?:bot|crawler|spider)[\w.-]*+(?=\s*(?:[/;,()]|v?\d|$))"),
        (r"(?<![\w.-])", r"[a-z][\w.-]*+(?=/)"),
        (r"/[\w.]++\s++\(?", r"[a-z][\w.-]*+(?=[\s();]*$)(?<!X11)"),
    )
]

# A file that an editor or a site builder made into a web page, or into rich text.
_IS_HTML = re.compile(r"\A\s*+<|^[ \t]*+user-agent[^\n<#]*+<", re.IGNORECASE | re.MULTILINE)
_INLINE_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|font|code|tt)(?:\s[^<>]*+)?>", re.IGNORECASE)
_BLOCK_TAG = re.compile(r"</?(?:br|p|pre|div|li|[ou]l|t[dr]|h[1-6r]|body|html)(?:[\s/][^<>]*+)?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,8};")
_RTF_MARKUP = re.compile(r"\\[a-z]++-?\d*+|[\\{}]")
# Joined files have byte order marks, whole or cut, at the start of any line.
_LINE_START = re.compile(r"\r|^(?:\ufeff|\\xef(?:\\xbb)?)", re.MULTILINE)
_COMMENT = re.compile(r"#.*")
_RECORD_IN_MID_LINE = re.compile(
    r"[ \t](?=(?:user-agent|(?:dis)?allow|crawl-delay|sitemap|content-(?:signal|usage)):)", re.IGNORECASE
)
_SPACE_AFTER_KEY = re.compile(r"^([\w \t-]++)[:：][ \t\xa0\u3000]*+", re.ASCII | re.MULTILINE)
# Keys match by their start and through common typos. The colon may be missing if one word follows.
_RECORD = re.compile(
    r"^[ \t\v\f]*+(?:(?P<agent>user[-_ ]?agent)|(?P<allow>allow)"
    r"|(?P<disallow>diss?all?ow|diasllow|disallaw)|(?P<delay>crawl[-_ ]?delay)|(?P<sitemap>site-?map)"
    r"|content[-_ ]?(?P<usage>signal|usage))"
    r"(?:[a-z-]*+[ \t]++(?=[^\s#:]\S*+[ \t]*+(?:#|$))|[^:#\n]*+:)([^#\n]*+)",
    re.ASCII | re.IGNORECASE | re.MULTILINE,
)
_SECONDS = re.compile(r"\+?([0-9]+[.,]?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_LONGEST_USER_AGENT = 512
_USAGE_KEYS = ("content-signal", "content-usage")
_LONGEST_USAGE_RULE = 1024
_MOST_USAGE_RULES_OF_A_PATH = 16
_LONGEST_DELAY = 1e9  # keeps a row of nines finite

# URL parsers encode an apostrophe in a query, so it has to equal its escape as the unreserved characters do.
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~'")
_RESPELL_IN_TARGET = re.compile(r"%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~'!%&()+,/:;=?@\[\]-]")
_RESPELL_IN_PATTERN = re.compile(r"(?:%|\\x)[0-9A-Fa-f]{2}|[^A-Za-z0-9._~'!%&()+,/:;=?@\[\]*$-]|\$(?!\Z)")
_WORD_GOES_ON = re.compile(r"[a-z_-]")
_STARS = re.compile(r"\*\*+")


def agent_token(user_agent: str) -> str:
    """The name by which robots.txt knows us: `FooBot` for `FooBot/1.0` and `Mozilla/5.0 (compatible; FooBot/1.0)`."""
    found = _TOKEN.match(user_agent.lstrip())
    first = found[0] if found else ""
    if first.lower() not in ("mozilla", "opera"):
        return first
    products = _CONTACT.sub("", user_agent[:_LONGEST_USER_AGENT])
    return next((name[1] for place in _BOT_NAMES if (name := place.search(products))), first)


class PathTable(Generic[_Value]):
    """Values by path, with robots.txt's kind of pattern. Of the patterns that match, the first in the list counts."""

    def __init__(self, rows: Sequence[tuple[str, _Value]]) -> None:
        self._values = [value for _, value in rows]
        self._tree = RuleTree((_for_tree(_respelt(path)), len(rows) - index) for index, (path, _) in enumerate(rows))

    def get(self, target: str) -> _Value | None:
        rank = _best_rank(self._tree, target)
        return self._values[-rank] if rank else None


@dataclass(frozen=True, slots=True)
class Robots:
    """What one robots.txt says to one crawler."""

    crawl_delay: float | None = None
    sitemaps: tuple[str, ...] = ()
    # By `content-signal` and `content-usage`: what the lines with the longest path say after that path.
    usage: dict[str, PathTable[tuple[str, ...]]] = field(default_factory=dict, repr=False)
    _rules: RuleTree | None = field(default=None, repr=False)
    _has_allow: bool = field(default=False, repr=False)

    @classmethod
    def parse(cls, body: bytes, token: str) -> "Robots":
        """Any bytes parse. Pass more than `MAX_ROBOTS_BYTES` of a longer file, so that a cut line is seen as cut."""
        token = token.lower()
        ours, everyone = _Group(), _Group()
        sitemaps: dict[str, None] = {}
        rules_for: set[_Group] = set()
        delay_for: set[_Group] = set()
        previous, has_agents = "", False
        for key, value in _records(body):
            if key == "sitemap":  # §2.2.4: it belongs to no group and ends none
                sitemaps[value] = None
            elif key == "agent":
                # §2.2.4: only a rule ends the list of agents. A delay is meant for the agents right above it, though.
                if previous == "rule":
                    rules_for.clear()
                if previous != "agent":
                    delay_for.clear()
                if group := ours if _names(value, token) else everyone if _names_all(value) else None:
                    group.named = True
                    rules_for.add(group)
                    delay_for.add(group)
                previous, has_agents = "agent", True
            elif key == "delay":
                for group in delay_for:
                    group.add_delay(value)
                previous = "rule" if previous == "rule" else "delay"
            else:
                is_for_all = key in _USAGE_KEYS and not has_agents  # it stands above every group
                for group in (ours, everyone) if is_for_all else rules_for:
                    group.add_rule(key, value)
                previous = "rule"
        # §2.2.1: all groups that name us are merged, and `*` counts only if there is none.
        chosen = ours if ours.named else everyone
        has_allow = any(pattern and is_allowed for pattern, is_allowed in chosen.rules)
        return cls(chosen.delay, tuple(filter(None, sitemaps)), chosen.usage_tables(), chosen.tree(), has_allow)

    @property
    def allows_nothing(self) -> bool:
        """The second path tells `Disallow: /` from `Disallow: /$`."""
        return not (self._has_allow or self.allows("/") or self.allows("/-"))

    def allows(self, target: str) -> bool:
        """Whether the path and query of a normalised URL may be fetched."""
        if self._rules is None or target == "/robots.txt":  # §2.2.2
            return True
        rank = _best_rank(self._rules, target)
        return rank == 0 or rank % 2 == 1


ALLOW_ALL = Robots()
ROBOTS_TXT = SiteFile("/robots.txt", Robots.parse, ALLOW_ALL)


@dataclass(eq=False)
class _Group:
    named: bool = False
    delay: float | None = None
    rules: list[tuple[str, bool]] = field(default_factory=list)
    usage: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # by key and path

    def add_rule(self, key: str, value: str) -> None:
        if key not in _USAGE_KEYS:
            self.rules.append((value, key == "allow"))
            return
        words = value[:_LONGEST_USAGE_RULE].split()
        path = words.pop(0) if value.startswith(("/", "*")) else ""
        said, rules = " ".join(words), self.usage.setdefault(key, {}).setdefault(_respelt(path), [])
        if said not in rules and len(rules) < _MOST_USAGE_RULES_OF_A_PATH:
            rules.append(said)

    def usage_tables(self) -> dict[str, PathTable[tuple[str, ...]]]:
        return {
            key: PathTable([(path, tuple(by_path[path])) for path in sorted(by_path, key=len, reverse=True)])
            for key, by_path in self.usage.items()
        }

    def add_delay(self, value: str) -> None:
        if found := _SECONDS.match(value):
            self.delay = max(self.delay or 0.0, min(float(found[0].replace(",", ".")), _LONGEST_DELAY))

    def tree(self) -> RuleTree | None:
        ranked = []
        for value, allow in dict.fromkeys(self.rules):
            if value.startswith(("/", "*")):
                pattern = _respelt(value)
                # §2.2.2: the longest pattern wins, and Allow wins a tie. So an odd rank allows.
                rank = 2 * len(pattern) + allow
                ranked.append((_for_tree(pattern), rank))
        return RuleTree(ranked) if any(rank % 2 == 0 for _, rank in ranked) else None


def _respelt(pattern: str) -> str:
    return _RESPELL_IN_PATTERN.sub(_respell, pattern)


def _for_tree(pattern: str) -> str:
    return _unescape_query(_STARS.sub("*", pattern).rstrip("*"))


def _best_rank(tree: RuleTree, target: str) -> int:
    target = _RESPELL_IN_TARGET.sub(_respell, target)
    rank = tree.best_rank(target)
    if "%" in target and (unescaped := _unescape_query(target)) != target:
        return max(rank, tree.best_rank(unescaped))
    return rank


def _records(body: bytes) -> Iterator[tuple[str, str]]:
    """Each known line's key and value."""
    if len(body) > MAX_ROBOTS_BYTES:
        # §2.5. Half of `Allow: /public` would allow more than the whole.
        body = body[: max(0, *(body.rfind(end, 0, MAX_ROBOTS_BYTES + 1) for end in (b"\n", b"\r")))]
    # Rules are about octets, so one that is no UTF-8 is kept, as `\xe9`, for `_respell`.
    text = _tidied(body.decode(read_bom(body)[0] or "utf-8", "backslashreplace"))
    for agent, allow, disallow, delay, _, usage, value in _RECORD.findall(text):
        key = "disallow" if disallow else "allow" if allow else "agent" if agent else "delay" if delay else "sitemap"
        yield f"content-{usage.lower()}" if usage else key, value.strip(" \t\v\f\0")


def _tidied(text: str) -> str:
    """One record a line, as the site's owner sees the file."""
    text = _LINE_START.sub("\n", text)
    if text.startswith("{\\rtf"):
        text = _RTF_MARKUP.sub("", text)
    elif _IS_HTML.search(text):
        text = _BLOCK_TAG.sub("\n", _INLINE_TAG.sub("", text))
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return _SPACE_AFTER_KEY.sub(r"\1:", _RECORD_IN_MID_LINE.sub("\n", _COMMENT.sub("", text)))


def _names(value: str, token: str) -> bool:
    """§2.2.1: the whole token, in any case. What no token may hold, such as `/1.0`, is ignored.

    Sites also list several names on one line, or paste a whole user agent from their logs.
    """
    value = value.lower()
    names = (name.strip() for name in (*value.split(","), agent_token(value)))
    return bool(token) and any(name.startswith(token) and not _WORD_GOES_ON.match(name, len(token)) for name in names)


def _names_all(value: str) -> bool:
    return value.split()[:1] == ["*"]


def _respell(found: re.Match[str]) -> str:
    """§2.2.2: one spelling for each octet. §2.2.3: a literal `*` or `$` is spelled as its escape."""
    text = found[0]
    if len(text) == 1:
        return "".join(f"%{octet:02X}" for octet in text.encode())
    character = chr(int(text[-2:], 16))
    return character if character in _UNRESERVED else f"%{text[-2:].upper()}"


def _unescape_query(text: str) -> str:
    """§2.2.2: `?baz=https://foo.bar` equals `?baz=https%3A%2F%2Ffoo.bar`."""
    path, mark, query = text.partition("?")
    return path + mark + query.replace("%3A", ":").replace("%2F", "/") if "%" in query else text
