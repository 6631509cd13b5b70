"""The render stage: decide whether a page needs the browser, store what comes of it, and pass it on to handlers."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import blake2b
from itertools import compress

import msgspec

from _hostwise_redis.connecting import REDIS_ERRORS
from hostwise._core.frontier.admission import Admission
from hostwise._core.frontier.discovery import Discovery
from hostwise._core.frontier.retiring import forget, redirect
from hostwise._core.frontier.rules import CrawlRules
from hostwise._core.state.frontier import CrawlDeleted
from hostwise._core.state.rows import row_in
from hostwise._core.state.state import State
from hostwise._handlers.jobs import Batch, Jobs
from hostwise._handlers.runner import Postponed, Work
from hostwise._model.records import Copy, Entry, stored_copy
from hostwise._render.browser import Browser
from hostwise._render.comparing import gain, kind_of, kind_of_click
from hostwise._render.lessons import Choice, Lessons, Sample
from hostwise._render.messages import BrowserResponse, Snapshot
from hostwise._render.renderings import Rendering, Renderings
from hostwise._render.routes import may_link_to_routes, route_links
from hostwise._render.subrequests import Gateway, Subrequests
from hostwise._render.tab import Tab
from hostwise._settings.model import Settings
from hostwise._web.charset import decode_text
from hostwise._web.links import Links, extract_links, is_html
from hostwise._web.urls import BadUrl, host_of, normalize, route_in, without_route

_WAIT_FOR_OTHER_PAGES = 1.0
_WAIT_FOR_REDIS = 5.0
_REASONS = {
    Choice.NEEDED: "pages like it on this host show more in a browser",
    Choice.PROBE: "it is one of the first of its kind on this host",
    Choice.CHECK: "it was time to check again whether pages like it need a browser",
    Choice.PLAIN: "pages like it on this host showed nothing more in a browser",
}


class RenderStage:
    """Each step is safe to repeat, and handlers' jobs come last. So a crash only repeats work."""

    def __init__(self, settings: Settings, state: State) -> None:
        self.name, self._settings, self._state = settings.render_stage, settings, state
        self._gateway, self._admission = Gateway(state, settings), Admission(state, settings)
        self._browser, self._lessons = Browser(settings.render), Lessons(state.database)
        self._renderings = Renderings(state)
        self._sent_on: Entry | None = None  # where a script of the page in hand leads, if that is watched

    def prepare(self, works: Sequence[Work]) -> None:
        """Reading pages ahead would gain nothing beside a browser."""

    def run(self, crawl: CrawlRules, work: Work) -> None:
        try:
            is_news = not self._conclude(crawl, work)
            if crawl.options.render == "auto" and not self._lessons.requeue_skipped(crawl.id, self.name, work.entry):
                raise Postponed(_WAIT_FOR_OTHER_PAGES)
            for handler in crawl.handlers_among(self._settings.handlers) if is_news else ():
                Jobs(self._state).add(crawl.id, handler, [work.entry])
        except CrawlDeleted:
            pass
        except REDIS_ERRORS:
            raise Postponed(_WAIT_FOR_REDIS) from None

    def store(self, crawl: CrawlRules, batch: Batch, products: Sequence[None]) -> list[str]:
        """`run` has stored each page already."""
        return []

    def close(self) -> None:
        self._browser.close()

    def _conclude(self, crawl: CrawlRules, work: Work) -> bool:
        """See to it that the page has its record. Return whether handlers have had the very same page before."""
        entry, verdict, renderings = work.entry, work.verdict, self._renderings
        if not crawl.may_render(entry) or (copy := stored_copy(entry, verdict)) is None:
            return False
        last = renderings.latest(crawl.id, entry)
        if last and last.document and last.fetched_at == verdict.at:
            return False  # it has been given a label since, or a crash came between the record and the jobs
        rendering = self._decide(crawl, work, copy, last)
        sent_on = self._sent_on
        now = renderings.sight_of(crawl.id, entry, rendering)
        before = renderings.sight_of(crawl.id, entry, last) if last else None
        for feature in () if sent_on else self._state.slices:
            now = feature.on_render(crawl, entry, verdict, now, before)
        renderings.save(
            crawl.id, entry, msgspec.structs.replace(rendering, fingerprint=now.fingerprint, lacks_part=now.lacks_part)
        )
        if rendering.document and self._state.crawls.by_id(crawl.id) is None:
            renderings.drop(crawl.id, entry)
            raise CrawlDeleted
        # Forget the last render's sub-requests that this one did not send. A URL with a random part would otherwise
        # leave one more row at each visit.
        forget(self._state, crawl.id, set(last.requests if last else ()).difference(rendering.requests))
        if sent_on:
            redirect(self._state, crawl.id, entry, sent_on)
        if now.lacks_part or sent_on:
            return True
        if not before or now.is_change or entry.is_unhandled or self._was_gone(crawl, entry):
            return False
        if now.fingerprint:
            return now.fingerprint == before.fingerprint
        return verdict.outcome == "not_modified" and now.digest == before.digest

    def _was_gone(self, crawl: CrawlRules, entry: Entry) -> bool:
        partition, jobs = self._state.database.partition_of(host_of(entry.url)), Jobs(self._state)
        rows = [row_in(self._state.frontier.values(crawl.id, partition, [entry.id])[0]) or 0]
        return any(
            jobs.gone_rows(crawl.id, name, partition, rows) for name in crawl.handlers_among(self._settings.handlers)
        )

    def _decide(self, crawl: CrawlRules, work: Work, copy: Copy, last: Rendering | None) -> Rendering:
        entry, options, self._sent_on = work.entry, crawl.options, None

        def plain(reason: str) -> Rendering:
            return Rendering(work.verdict.at or 0, copy.digest, self._state.now(), reason)

        if copy.content_type and not is_html(copy.content_type, b""):
            return plain("it is not HTML")
        response = self._gateway.response(entry.url, copy.body)
        if not is_html(copy.content_type, response.body):
            return plain("it is not HTML")
        if entry.render or options.render == "always":
            reason = "its request asks for that" if entry.render else "the crawl renders every page"
            return self._render(crawl, work, response, last, plain(reason))

        if "#" in entry.url:
            return self._render(
                crawl, work, response, last, plain("its URL has a route, which only a browser can show")
            )

        if (kind := kind_of(decode_text(response.body, copy.content_type, entry.url))) is None:
            self._follow_routes_of_plain(crawl, entry, response)
            return plain("it has no scripts")
        # A crawl that scrolls, waits or clicks may find what another does not.
        kind += "s" * bool(options.scroll) + "w" * bool(options.wait_for) + kind_of_click(options.click)
        sample = self._lessons.sample(host_of(entry.url), kind, crawl.id, entry.id)
        if (choice := self._lessons.choose(sample, self._settings.render.longest)) is Choice.WAIT:
            raise Postponed(_WAIT_FOR_OTHER_PAGES)
        if choice is Choice.PLAIN:
            self._follow_routes_of_plain(crawl, entry, response)
            return plain(_REASONS[choice])
        try:
            return self._render(crawl, work, response, last, plain(_REASONS[choice]), sample)
        finally:
            self._lessons.release(sample)

    def _render(
        self,
        crawl: CrawlRules,
        work: Work,
        response: BrowserResponse,
        last: Rendering | None,
        record: Rendering,
        sample: Sample | None = None,
    ) -> Rendering:
        entry, host = work.entry, self._gateway.per_host(host_of(work.entry.url))
        network = Subrequests(self._gateway, crawl, work, last.made_at if last else None)
        network.check_before_loading()
        response = replace(response, cookies=network.cookies_of_page())
        try:
            tab = Tab(entry.url, response, network, crawl.options, self._settings.render, host.http)
            snapshot = self._browser.render(tab)
        except Postponed:
            network.note_put_back()
            raise
        html, remarks = snapshot.html.encode(errors="replace"), [*snapshot.remarks, *network.remarks()]
        links = _links_of(snapshot, entry.url, response, crawl, host.token)
        links = replace(links, requisites=[url for url in links.requisites if url not in network.loaded])
        routes = self._routes(crawl, entry, _normal(snapshot.url) or entry.url, snapshot.html, links)
        links = replace(links, pages=[*links.pages, *routes])
        self._follow(crawl, entry, links)
        if links.redirect:
            remarks.append(f"It sends the browser on to {links.redirect:.200}.")
        if sample:
            known = extract_links(entry.url, response.body, response.headers, token=host.token, requisites=False)
            new = self._new_links(crawl, entry.url, known.pages, links.pages)
            gained = gain(
                decode_text(response.body, response.headers.get("content-type"), entry.url), snapshot.html, new
            )
            remarks.insert(0, f"The browser added {gained}.")
            self._lessons.learn(sample, has_helped=gained.is_certain, addition=gained.addition)
        document, screenshot = self._renderings.write_files(crawl.id, html, snapshot.screenshot)
        return msgspec.structs.replace(
            record,
            made_at=self._state.now(),
            document=document,
            digest=f"blake2b:{blake2b(html, digest_size=16).hexdigest()}",
            screenshot=screenshot,
            remarks=tuple(remarks),
            requests=tuple(network.own_requests) if entry.recheck else (),
        )

    def _follow(self, crawl: CrawlRules, page: Entry, links: Links) -> None:
        host = self._gateway.per_host(host_of(page.url))
        obeys = self._settings.robots.obey
        discovery = Discovery(self._state, self._admission, host.token, host.http.max_redirects, obeys_nofollow=obeys)
        discovery.gather(page, crawl, links)
        discovery.admit_found()
        self._sent_on = discovery.sent_on

    def _follow_routes_of_plain(self, crawl: CrawlRules, page: Entry, response: BrowserResponse) -> None:
        """A page that needs no browser may link to an app that does."""
        html = decode_text(response.body, response.headers.get("content-type"), page.url)
        if page.depth < crawl.options.depth and may_link_to_routes(html):
            token = self._gateway.per_host(host_of(page.url)).token
            links = extract_links(page.url, response.body, response.headers, token=token, requisites=False)
            if routes := self._routes(crawl, page, page.url, html, links):
                self._follow(crawl, page, replace(links, pages=[*links.pages, *routes]))

    def _routes(self, crawl: CrawlRules, page: Entry, url: str, html: str, links: Links) -> list[str]:
        """Those that the crawl will render. A route counts only where its URL is among `links`."""
        if crawl.options.render == "never" or page.depth >= crawl.options.depth or not may_link_to_routes(html):
            return []
        followed = set(links.pages)
        routes = [route for route in route_links(url, html) if without_route(route) in followed]
        return list(compress(routes, self._admission.within_scope(crawl, routes, home=host_of(page.url))))

    def _new_links(self, crawl: CrawlRules, page: str, plain: list[str], rendered: list[str]) -> int:
        """Links to other sites, such as share buttons', count only for a crawl that would use them."""
        new = list(set(crawl.clean_all(rendered)).difference(crawl.clean_all([page, *plain])))
        if crawl.options.check_links:
            return len(new)
        return sum(self._admission.within_scope(crawl, new, home=host_of(page)))


def _links_of(snapshot: Snapshot, url: str, response: BrowserResponse, crawl: CrawlRules, token: str) -> Links:
    """A script that sends the browser elsewhere counts as a <meta> refresh does."""
    headers = response.headers | {"content-type": "text/html; charset=utf-8"}
    html = snapshot.html.encode(errors="replace")
    base = _normal(snapshot.url) or without_route(url)
    links = extract_links(base, html, headers, token=token, requisites=crawl.options.requisites)
    links = replace(links, pages=[*links.pages, *filter(None, map(_normal, snapshot.clicked_links))])
    if not (target := _normal(snapshot.leads_to)) or target == without_route(url):
        return links
    target = crawl.clean(target + route_in(snapshot.leads_to or ""))
    return replace(links, pages=[*links.pages, target], redirect=target)


def _normal(url: str | None) -> str | None:
    try:
        return normalize(url) if url and url.startswith("http") else None
    except BadUrl:
        return None
