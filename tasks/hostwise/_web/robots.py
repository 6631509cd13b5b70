"""robots.txt by RFC 9309. Where the RFC is silent, it forgives what Google's parser forgives."""

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass, field

from hostwise._web.limits import MAX_ROBOTS_BYTES
from hostwise._web.rule_tree import RuleTree

_TOKEN = re.compile(r"[^\s/;,(]*")
_PARTIAL_BOM = re.compile(rb"\xef(?:\xbb\xbf?)?")
# Keys match by their start and through common typos. The colon may be missing if one word follows.
_RECORD = re.compile(
    r"^[ \t\v\f]*+(?:(?P<agent>user[-_ ]?agent)|(?P<allow>allow)"
    r"|(?P<disallow>diss?all?ow|diasllow|disallaw)|(?P<delay>crawl[-_ ]?delay)|(?P<sitemap>site-?map))"
    r"(?:[a-z-]*+[ \t]++(?=[^\s#:]\S*+[ \t]*+(?:#|$))|[^:#\n]*+:)([^#\n]*+)",
    re.ASCII | re.IGNORECASE | re.MULTILINE,
)
_SECONDS = re.compile(r"\+?([0-9]+[.,]?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_LONGEST_DELAY = 1e9  # keeps a row of nines finite

# URL parsers encode an apostrophe in a query, so it has to equal its escape as the unreserved characters do.
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~'")
_RESPELL_IN_TARGET = re.compile(r"%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~'!%&()+,/:;=?@\[\]-]")
_RESPELL_IN_PATTERN = re.compile(r"%[0-9A-Fa-f]{2}|[^A-Za-z0-9._~'!%&()+,/:;=?@\[\]*$-]|\$(?!\Z)")
_STARS = re.compile(r"\*\*+")


def agent_token(user_agent: str) -> str:
    """The product token that robots.txt groups name: `FooBot` for `FooBot/1.0 (+https://example.org)`."""
    found = _TOKEN.match(user_agent.lstrip())
    return found[0] if found else ""


@dataclass(frozen=True, slots=True)
class Robots:
    """What one robots.txt says to one crawler."""

    crawl_delay: float | None = None
    sitemaps: tuple[str, ...] = ()
    _rules: RuleTree | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, body: bytes, token: str) -> "Robots":
        """Any bytes parse. Pass more than `MAX_ROBOTS_BYTES` of a longer file, so that a cut line is seen as cut."""
        token = token.encode(errors="replace").lower().decode("latin-1")
        ours, everyone = _Group(), _Group()
        sitemaps: dict[str, None] = {}
        rules_for: set[_Group] = set()
        delay_for: set[_Group] = set()
        previous = ""
        for key, value in _records(body):
            if key == "sitemap":  # §2.2.4: it belongs to no group and ends none
                sitemaps[value.encode("latin-1").decode(errors="replace")] = None
            elif key == "agent":
                # §2.2.4: only a rule ends the list of agents. A delay is meant for the agents right above it, though.
                if previous == "rule":
                    rules_for.clear()
                if previous != "agent":
                    delay_for.clear()
                if group := ours if _names(value, token) else everyone if value.split()[:1] == ["*"] else None:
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
    """Each known line's key and value. One character of a value stands for one byte."""
    if len(body) > MAX_ROBOTS_BYTES:
        # §2.5. Half of `Allow: /public` would allow more than the whole.
        body = body[: max(0, *(body.rfind(end, 0, MAX_ROBOTS_BYTES + 1) for end in (b"\n", b"\r")))]
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = body.decode("utf-16", "replace").encode()
    if bom := _PARTIAL_BOM.match(body):
        body = body[bom.end() :]
    # Files that were joined together have a BOM in the middle.
    text = body.replace(b"\r", b"\n").replace(b"\n\xef\xbb\xbf", b"\n").decode("latin-1")
    for agent, allow, disallow, delay, _, value in _RECORD.findall(text):
        key = "disallow" if disallow else "allow" if allow else "agent" if agent else "delay" if delay else "sitemap"
        yield key, value.strip(" \t\v\f\0")


def _names(value: str, token: str) -> bool:
    """§2.2.1: the whole token, in any case. What no token may hold, such as `/1.0`, is ignored."""
    name, following = value[: len(token)], value[len(token) : len(token) + 1]
    same = name.encode("latin-1").lower().decode("latin-1") == token
    return bool(token) and same and not (following and following in string.ascii_letters + "_-")


def _respell(found: re.Match[str]) -> str:
    """§2.2.2: one spelling for each octet. §2.2.3: a literal `*` or `$` is spelled as its escape."""
    text = found[0]
    if len(text) == 1:
        return f"%{ord(text):02X}"
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


def _unescape_query(text: str) -> str:
    """§2.2.2: `?baz=https://foo.bar` equals `?baz=https%3A%2F%2Ffoo.bar`."""
    path, mark, query = text.partition("?")
    return path + mark + query.replace("%3A", ":").replace("%2F", "/") if "%" in query else text
