"""What clients may ask for, and what that is in a crawl's options. Whatever is not declared here is refused by name."""

import math
import re
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from hostwise._firecrawl.problem import Problem

# These say who the crawler is, or steer the connection. Both are for the operator to decide.
_RESERVED_HEADER = re.compile(
    r"user-agent|from|signature(-.*)?|host|proxy-.*|connection|keep-alive|upgrade|te|expect|accept-encoding",
    re.IGNORECASE,
)
# A link to one of these has no text, and would only use up the crawl's limit.
_NO_PAGE = (
    r"(?i)\.(png|jpe?g|gif|webp|avif|svg|ico|bmp|tiff?|mp[34]|m4a|mov|avi|webm|wav|ogg|flac"
    r"|zip|tgz|tar(\.\w+)?|rar|7z|exe|dmg|iso|apk|whl|woff2?|ttf)$"
)
_COUNTED_REPEAT = re.compile(r"([)}*+?]?)\{([\d,\s]+)(?=\})")
_LARGEST_PATTERNS = 4000


def _selector(text: str) -> str:
    try:
        LexborHTMLParser("").css(text)
    except SelectolaxError:
        raise ValueError(f"{text!r} is not a CSS selector") from None
    return text


def _affordable(patterns: list[str]) -> list[str]:
    """Matching takes time in proportion to a pattern's size with its counted repeats written out."""
    size = 0
    for pattern in patterns:
        repeats = [
            (bool(is_nested), max(map(int, [1, *re.findall(r"\d+", counts)])))
            for is_nested, counts in _COUNTED_REPEAT.findall(pattern)
        ]
        flat = len(pattern) + sum(count for is_nested, count in repeats if not is_nested)
        size += flat * math.prod(count for is_nested, count in repeats if is_nested)
    if size > _LARGEST_PATTERNS:
        raise ValueError(f"with their repeats written out, the patterns may have {_LARGEST_PATTERNS:,} characters")
    return [pattern for pattern in patterns if pattern]


_Selector = Annotated[str, Field(max_length=200), AfterValidator(_selector)]
_Selectors = Annotated[list[_Selector], Field(max_length=50)]
_Patterns = Annotated[list[Annotated[str, Field(max_length=500)]], Field(max_length=100), AfterValidator(_affordable)]
_Wait = Annotated[int, Field(ge=0, le=30_000)]
_Timeout = Annotated[int, Field(ge=1, le=600_000)]
_Sitemap = Literal["include", "skip", "only"]
_NameAsType = BeforeValidator(lambda given: {"type": given} if isinstance(given, str) else given)


class Options(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Clients send `mobile: false` or `prompt: ""` for what they do not want, which needs no refusal."""
        if not isinstance(given, dict):
            return given
        known = {field.alias for field in cls.model_fields.values()}
        return {name: value for name, value in given.items() if value or (name in known and value is not None)}


class Format(Options):
    type: Literal["markdown", "html", "rawHtml", "links", "screenshot"]
    full_page: bool = True


class Parser(Options):
    type: Literal["pdf"]
    mode: Literal["auto", "fast"] = "auto"


class Action(Options):
    type: Literal["wait", "scroll", "click"]
    milliseconds: _Wait = 0
    selector: _Selector | None = None
    direction: Literal["down"] = "down"


class Call(Options):
    # Which SDK or product is calling. They ask for nothing.
    origin: str = Field(default="", exclude=True)
    integration: str = Field(default="", exclude=True)


class ScrapeOptions(Call):
    """Times are in milliseconds."""

    formats: Annotated[list[Annotated[Format, _NameAsType]], Field(max_length=20)] = []
    only_main_content: bool = True
    include_tags: _Selectors = []
    exclude_tags: _Selectors = []
    remove_base64_images: bool = Field(default=True, alias="removeBase64Images")
    parsers: Annotated[list[Annotated[Parser, _NameAsType]], Field(max_length=20)] = [Parser(type="pdf")]
    headers: dict[str, str] = Field(default={}, exclude=True, repr=False)
    wait_for: _Wait = 0
    actions: Annotated[list[Action], Field(max_length=50)] = []
    fast_mode: bool = False
    timeout: _Timeout = 60_000
    max_age: Annotated[int, Field(ge=0, le=10**13)] = 86_400_000
    store_in_cache: bool = True
    # SDKs send these unasked. None of them changes how a page is fetched.
    skip_tls_verification: bool = False
    block_ads: bool = True
    proxy: Literal["basic", "auto"] = "basic"

    @field_validator("headers")
    @classmethod
    def _leave_identity_alone(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in filter(_RESERVED_HEADER.fullmatch, headers):
            raise ValueError(f"setting {name:.40} is not supported")
        return headers

    @field_validator("actions")
    @classmethod
    def _select_only_first(cls, actions: list[Action]) -> list[Action]:
        """A render waits for one element, clicks one kind of button, and then scrolls the whole page."""
        others = [(place, action) for place, action in enumerate(actions) if action.type != "click"]
        if any(action.selector and (place or action.type == "scroll") for place, action in others):
            raise ValueError("a selector is not supported, except in a click, or in a wait that comes first")
        if None in (buttons := {action.selector for action in actions if action.type == "click"}):
            raise ValueError("a click needs a selector")
        if len(buttons) > 1:
            raise ValueError("clicking more than one selector is not supported")
        return actions

    def to_record(self) -> dict[str, Any]:
        """What a job keeps to make its documents from. It has no headers."""
        return self.model_dump(by_alias=True, exclude_defaults=True, include=set(ScrapeOptions.model_fields))

    def wants(self, name: str) -> bool:
        return name in ([one.type for one in self.formats] or ["markdown"])

    @property
    def needs_browser(self) -> bool:
        return bool(self.wait_for or self.actions) or self.wants("screenshot")

    def render_options(self) -> dict[str, Any]:
        clicked = [action.selector for action in self.actions if action.type == "click"]
        return {
            **({"click": clicked[0], "clicks": len(clicked)} if clicked else {}),
            "render": "always",
            "wait": (self.wait_for + sum(action.milliseconds for action in self.actions)) / 1000,
            "wait_for": next((action.selector for action in self.actions if action.type == "wait"), None),
            "scroll": sum(action.type == "scroll" for action in self.actions),
            "screenshot": self.wants("screenshot"),
            "requisites": self.wants("screenshot"),  # or the picture would have no images
        }

    def warnings(self) -> list[str]:
        """What was accepted, and is not done."""
        unmet = {
            "skipTlsVerification has no effect: certificates are always checked.": self.skip_tls_verification,
            "fullPage has no effect: a screenshot shows the whole page.": not all(f.full_page for f in self.formats),
        }
        return [warning for warning, applies in unmet.items() if applies]


class ScrapeCall(ScrapeOptions):
    url: str


class JobCall(Call):
    max_concurrency: Annotated[int, Field(ge=0)] = 0

    def job_warnings(self) -> list[str]:
        return ["maxConcurrency has no effect: each host is fetched at its own pace."] if self.max_concurrency else []


class BatchCall(ScrapeOptions, JobCall):
    urls: Annotated[list[str], Field(min_length=1, max_length=100_000)]
    ignore_invalid_urls: bool = Field(default=True, alias="ignoreInvalidURLs")


class CrawlCall(JobCall):
    url: str
    limit: Annotated[int, Field(ge=1, le=100_000)] = 10_000
    max_discovery_depth: Annotated[int, Field(ge=0, le=100_000)] = 100_000
    include_paths: _Patterns = []
    exclude_paths: _Patterns = []
    sitemap: _Sitemap = "include"
    crawl_entire_domain: bool = False
    allow_subdomains: bool = False
    allow_external_links: bool = False
    ignore_query_parameters: bool = False
    deduplicate_similar_urls: bool = Field(default=True, alias="deduplicateSimilarURLs")
    scrape_options: ScrapeOptions = ScrapeOptions()

    def link_options(self) -> dict[str, Any]:
        scopes = {"any": self.allow_external_links, "domain": self.allow_subdomains, "host": self.crawl_entire_domain}
        return {
            "max_pages": self.limit,
            "depth": 0 if self.sitemap == "only" else self.max_discovery_depth,
            "sitemaps": self.sitemap != "skip",
            "scope": next((scope for scope, is_wanted in scopes.items() if is_wanted), "subtree"),
            "include_paths": self.include_paths,
            "exclude_paths": [*self.exclude_paths, *([] if self.scrape_options.wants("screenshot") else [_NO_PAGE])],
            "strip_params": ["*"] if self.ignore_query_parameters else [],
            "strip_tracking": self.deduplicate_similar_urls,
        }


class MapCall(Call):
    url: str
    limit: Annotated[int, Field(ge=1, le=100_000)] = 5000
    search: Annotated[str, Field(max_length=500)] = ""
    sitemap: _Sitemap = "include"
    include_subdomains: bool = True
    ignore_query_parameters: bool = True
    ignore_cache: bool = True  # a map is always made anew
    timeout: _Timeout = 60_000

    def link_options(self) -> dict[str, Any]:
        """With a budget of one page, every other URL gets a result and no request."""
        has_path = re.match(r"(\w+://)?[^/?#]+/[^?#]", self.url.strip())
        return {
            "max_pages": 1,
            "depth": int(self.sitemap != "only"),
            "sitemaps": self.sitemap != "skip",
            "scope": "subtree" if has_path else "domain" if self.include_subdomains else "host",
            "exclude_paths": [_NO_PAGE],
        }


_Call = TypeVar("_Call", bound=Call)


def parse(kind: type[_Call], body: bytes) -> _Call:
    try:
        return kind.model_validate_json(body)
    except ValidationError as invalid:
        problems = dict.fromkeys(_describe(**error) for error in invalid.errors()[:10])
        raise Problem(400, "; ".join(problems), "BAD_REQUEST") from None


def _describe(*, type: str, loc: tuple[int | str, ...], msg: str, input: object, **_: object) -> str:
    """Only a word that is refused is quoted: other values may be secrets."""
    name = ".".join(f"{part:.40}" for part in loc if isinstance(part, str)).removesuffix(".type") or "the body"
    if type == "extra_forbidden":
        return f"{name} is not supported"
    if type == "literal_error":
        return f"{name}: {input!r:.40} is not supported, only {msg.removeprefix('Input should be ')}"
    return f"{name}: {msg.removeprefix('Value error, ')}"
