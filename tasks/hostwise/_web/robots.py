"""robots.txt by RFC 9309. Where the RFC is silent, it forgives what Google's parser forgives."""

import html
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field

from w3lib.encoding import read_bom

from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.rule_tree import RuleTree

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
_RECORD_IN_MID_LINE = re.compile(r"[ \t](?=(?:user-agent|(?:dis)?allow|crawl-delay|sitemap):)", re.IGNORECASE)
_SPACE_AFTER_KEY = re.compile(r"^([\w \t-]++)[:：][ \t\xa0\u3000]*+", re.ASCII | re.MULTILINE)
# Keys match by their start and through common typos. The colon may be missing if one word follows.
_RECORD = re.compile(
    r"^[ \t\v\f]*+(?:(?P<agent>user[-_ ]?agent)|(?P<allow>allow)"
    r"|(?P<disallow>diss?all?ow|diasllow|disallaw)|(?P<delay>crawl[-_ ]?delay)|(?P<sitemap>site-?map))"
    r"(?:[a-z-]*+[ \t]++(?=[^\s#:]\S*+[ \t]*+(?:#|$))|[^:#\n]*+:)([^#\n]*+)",
    re.ASCII | re.IGNORECASE | re.MULTILINE,
)
_SECONDS = re.compile(r"\+?([0-9]+[.,]?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_LONGEST_USER_AGENT = 512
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


@dataclass(frozen=True, slots=True)
class Robots:
    """What one robots.txt says to one crawler."""

    crawl_delay: float | None = None
    sitemaps: tuple[str, ...] = ()
    _rules: RuleTree | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, body: bytes, token: str) -> "Robots":
        """Any bytes parse. Pass more than `MAX_ROBOTS_BYTES` of a longer file, so that a cut line is seen as cut."""
        token = token.lower()
        ours, everyone = _Group(), _Group()
        sitemaps: dict[str, None] = {}
        rules_for: set[_Group] = set()
        delay_for: set[_Group] = set()
        previous = ""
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
                previous = "agent"
            elif key == "delay":
                for group in delay_for:
                    group.add_delay(value)
                previous = "rule" if previous == "rule" else "delay"
            else:
                for group in rules_for:
                    group.rules.append((value, key == "allow"))
                previous = "rule"
        # §2.2.1: all groups that name us are merged, and `*` counts only if there is none.
        chosen = ours if ours.named else everyone
        return cls(chosen.delay, tuple(filter(None, sitemaps)), chosen.tree())

    def allows(self, target: str) -> bool:
        """Whether the path and query of a normalised URL may be fetched."""
        if self._rules is None or target == "/robots.txt":  # §2.2.2
            return True
        target = _RESPELL_IN_TARGET.sub(_respell, target)
        rank = self._rules.best_rank(target)
        if "%" in target and (unescaped := _unescape_query(target)) != target:
            rank = max(rank, self._rules.best_rank(unescaped))
        return rank == 0 or rank % 2 == 1


ALLOW_ALL = Robots()


@dataclass(eq=False)
class _Group:
    named: bool = False
    delay: float | None = None
    rules: list[tuple[str, bool]] = field(default_factory=list)

    def add_delay(self, value: str) -> None:
        if found := _SECONDS.match(value):
            self.delay = max(self.delay or 0.0, min(float(found[0].replace(",", ".")), _LONGEST_DELAY))

    def tree(self) -> RuleTree | None:
        ranked = []
        for value, allow in dict.fromkeys(self.rules):
            if value.startswith(("/", "*")):
                pattern = _RESPELL_IN_PATTERN.sub(_respell, value)
                # §2.2.2: the longest pattern wins, and Allow wins a tie. So an odd rank allows.
                rank = 2 * len(pattern) + allow
                ranked.append((_unescape_query(_STARS.sub("*", pattern).rstrip("*")), rank))
        return RuleTree(ranked) if any(rank % 2 == 0 for _, rank in ranked) else None


def _records(body: bytes) -> Iterator[tuple[str, str]]:
    """Each known line's key and value."""
    if len(body) > MAX_ROBOTS_BYTES:
        # §2.5. Half of `Allow: /public` would allow more than the whole.
        body = body[: max(0, *(body.rfind(end, 0, MAX_ROBOTS_BYTES + 1) for end in (b"\n", b"\r")))]
    # Rules are about octets, so one that is no UTF-8 is kept, as `\xe9`, for `_respell`.
    text = _tidied(body.decode(read_bom(body)[0] or "utf-8", "backslashreplace"))
    for agent, allow, disallow, delay, _, value in _RECORD.findall(text):
        key = "disallow" if disallow else "allow" if allow else "agent" if agent else "delay" if delay else "sitemap"
        yield key, value.strip(" \t\v\f\0")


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
