"""Says in plain words what happened to a URL, or what it waits for."""

from datetime import datetime

from hostwise._api import unfollowed
from hostwise._api.hosts import HostService
from hostwise._api.wording import LIMITS, observed, trouble_line
from hostwise._core.slices import pending_jobs
from hostwise._core.state.crawls import Spec
from hostwise._core.state.hosts import HostState
from hostwise._core.state.marks import UrlMarks
from hostwise._core.state.sites import NAME_FIELD
from hostwise._core.state.state import State
from hostwise._model.records import Entry, Keyed, Outcome, Ref, Role
from hostwise._model.reports import Explanation, Host, Result, clock_time, moment, public_id, to_result
from hostwise._settings.model import TURN_STAGES
from hostwise._settings.units import describe_duration
from hostwise._web.urls import host_of, origin_of

_ENDINGS: dict[Outcome, str] = {
    "fetched": "was fetched",
    "not_modified": "was fetched again, and had not changed",
    "redirected": "redirects",
    "http_error": "was answered with an error",
    "dead": "is dead",
    "disallowed": "was not requested",
    "quarantined": "was quarantined",
    "refused": "was refused by hostwise",
    "gave_up": "was given up",
    "expired": "expired before its turn",
    "denied": "was denied to robots by its host",
}


def explain(state: State, hosts: HostService, crawl: Spec, request: Entry | Ref, render_stage: str) -> Explanation:
    name = host_of(request.url)
    host_state = state.hosts.read([name])[0]
    host = hosts.describe([host_state])[0]
    failures, halts = state.failures.of_request(crawl.id, request), state.failures.halts(crawl.id)
    background = [
        *(f"Stage {failure.stage} failed on it: {failure.error}." for failure in failures),
        *(f"It halted stage {halt.stage}: {halt.error}." for halt in halts if halt.id == request.id),
        *_about_marks(state.marks.read([request], crawl.id)[0], state.now()),
        *_about_host(host, hosts.settings_of(name).politeness.group_by),
    ]
    if entry := state.frontier.waiting_entry(crawl.id, request):
        until, lines = _about_waiting(state, crawl, entry, host, host_state)
        return Explanation(entry.url, "waiting", until, [f"{_called(entry)} is waiting.", *lines, *background])
    if stored := state.results.find(crawl.id, request):
        result = to_result(*stored)
        lines = [*_about_result(result, stored[0].role), *unfollowed.about_page(*stored, crawl.crawl_options())]
        lines += _about_handlers(state, crawl, request, render_stage)
        if result.outcome == "disallowed":
            lines += _about_robots(host_state, origin_of(result.url))
        lines += [*(line for feature in state.slices for line in feature.explain(crawl.id, *stored)), *background]
        return Explanation(result.url, result.outcome, lines=lines)
    if isinstance(request, Ref):
        return Explanation(public_id(request), "unknown", lines=[f"{public_id(request)} is not in crawl {crawl.name}."])
    cause = "it was not enqueued" + ("" if request.special_id else ", and no link within depth and scope led to it")
    lines = [f"{_called(request)} is not in crawl {crawl.name}: {cause}."]
    lines += () if request.special_id else unfollowed.about_url(state, crawl, request.url)
    return Explanation(request.url, "unknown", lines=[*lines, *background])


def _called(request: Entry | Result) -> str:
    return request.url if request.method == "GET" else f"{request.method} {request.url}"


def _about_host(host: Host, group_by: str) -> list[str]:
    lines = [
        f"{host.host} gets a request every {describe_duration(host.pace)} at most ({host.pace_source})."
        if host.pace
        else f"{host.host} has no delay between requests."
    ]
    if group_by != "host":
        lines.append(f"It takes turns with the other hosts of its {'address' if group_by == 'ip' else group_by}.")
    if seen := observed(host):
        lines.append(f"Observed on the host: {seen}.")
    if host.limited_by:
        lines.append(f"The host is limited by {LIMITS[host.limited_by]}.")
    return lines


def _about_result(result: Result, role: int) -> list[str]:
    target = f" to {result.redirect_to}" if result.outcome == "redirected" else ""
    ending = "was not kept" if result.outcome == "disallowed" and result.status else _ENDINGS[result.outcome]
    lines = [f"{_called(result)} {ending}{target}{f': {result.reason}' if result.reason else ''}."]
    if result.fetched_at:
        answer = f"was answered with {result.status}" if result.status else "got no answer"
        lines.append(f"Attempt {result.attempts}, at {clock_time(result.fetched_at)}, {answer}.")
    if result.parent and role == Role.SUBREQUEST:
        lines.append(f"It was requested by the rendered page {result.parent}.")
    elif result.parent:
        lines.append(f"It was found on {result.parent}, and has depth {result.depth}.")
    if result.warc:
        lines.append(f"Its record is in {result.warc.file} at byte {result.warc.offset}.")
    return lines


def _about_robots(host: HostState, origin: str) -> list[str]:
    if (site := host.sites.get(origin)) is None or site.state != "known" or site.until <= host.gate.now:
        return []
    read, until = clock_time(moment(site.at)), clock_time(moment(site.until))
    return [f"The robots.txt of {read} is in use until {until}; `hostwise retry` asks for it again."]


def _about_handlers(state: State, crawl: Spec, request: Keyed, render_stage: str) -> list[str]:
    lines, partition = [], state.database.partition_of(host_of(request.url))
    for job in sorted(pending_jobs(state, crawl.id, partition, [request.id])):
        when = f" until {clock_time(moment(job.due))}" if job.due and job.due > state.now() else ""
        failed = f"; attempt {job.failures} failed" if job.failures else ""
        what = "to be rendered" if job.stage == render_stage else f"for handler {job.stage}"
        lines.append(f"It waits {what}{when}{failed}.")
    return lines


def _about_waiting(
    state: State, crawl: Spec, entry: Entry, host: Host, host_state: HostState
) -> tuple[datetime | None, list[str]]:
    place, gate = state.frontier.locate(crawl.id, entry), host_state.gate
    waits = [(gate.next_start, "The host's pace allows no request")]
    if gate.block:
        waits.append((gate.block.until, f"The host is blocked ({gate.block.cause})"))
    for field in (NAME_FIELD, origin_of(entry.url)):
        if (site := host_state.sites.get(field)) and site.state == "suspended":
            waits.append((site.until, f"The site is suspended ({site.reason})"))
    if place.not_before:
        waits.append((place.not_before, "It is not retried" if entry.retry else "Its not_before holds it back"))
    waits = [(until, what) for until, what in waits if until > gate.now]

    lines = [f"Attempt {entry.attempts} failed: {entry.last_failure}."] if entry.last_failure else []
    lines += [f"{what} until {clock_time(moment(end))}, in {describe_duration(end - gate.now)}." for end, what in waits]
    if state.crawls.counts(crawl.id).is_paused:
        lines.append("The crawl is paused; `hostwise resume` goes on.")
    if halted := [halt.stage for halt in state.failures.halts(crawl.id) if halt.stage in TURN_STAGES]:
        lines.append(f"Stage {halted[0]} is halted; `hostwise resume` goes on.")
    if place.ahead is not None:
        lines.append(f"{place.ahead} URLs of its priority are ahead of it, of {host.backlog} that wait for the host.")
    lines += map(trouble_line, state.trouble.current())
    if host.is_active:
        lines.append("A worker is on the host now.")
    elif not state.fleet.roll_call()[0]:
        lines.append("No worker is running.")
    return moment(max(waits)[0]) if waits else None, lines


def _about_marks(marks: UrlMarks, now: float) -> list[str]:
    lines = []
    if marks.dead and (ends := marks.dead.at + marks.dead.holds_for) > now:
        until = clock_time(moment(ends))
        lines.append(f"It is marked dead until {until} ({marks.dead.reason}); `hostwise dead forget` clears that.")
    if marks.quarantine and marks.quarantined_until:
        until = clock_time(moment(marks.quarantined_until))
        lines.append(f"It is in quarantine until {until} ({marks.quarantine.reason}).")
    elif marks.recent_failures:
        lines.append(f"Recent failures that count towards its quarantine: {marks.recent_failures}.")
    if marks.exhausted_until:
        lines.append(
            f"It ran out of retries, so peers do not get it until {clock_time(moment(marks.exhausted_until))}."
        )
    return lines
