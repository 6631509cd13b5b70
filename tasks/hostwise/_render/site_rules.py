"""Which of a crawl's credentials go with a rendered page's request. Pure."""

from hostwise._model.records import Sent
from hostwise._render.messages import BrowserRequest
from hostwise._web.urls import host_of, registered_domain


def sent_as(request: BrowserRequest, url: str, page_url: str, *, is_page_on_its_own: bool) -> int:
    """One of `Sent`. `url` is the request's, normalised."""
    is_same_site = registered_domain(host_of(url)) == registered_domain(host_of(page_url))
    # Anyone on the way can write a page that came over http.
    is_trusted = request.is_from_top and (page_url.startswith("https:") or url.startswith("http:"))
    if not (is_same_site and (request.has_cookies or is_trusted)):
        return Sent.ANONYMOUSLY
    if is_page_on_its_own:
        return Sent.ON_ITS_OWN
    return Sent.AS_CRAWL if request.has_cookies else Sent.WITHOUT_COOKIES
