"""The deployment's figures for Prometheus. No label names a host, a URL or a crawl, so the series stay few."""

from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from hostwise._api.service import Service
from hostwise._core.state.fleet import LATENCY_BUCKETS
from hostwise._model.records import OUTCOME_CODES

_COUNTERS = {
    "responses": ("responses", "HTTP responses received."),
    "bytes": ("bytes", "Bytes of response bodies, as they came over the wire."),
    "incidents": ("incidents", "Blocks of hosts that began."),
    "folded_failures": ("folded", "Failures folded into a block that was already in force."),
    "leases_lost": ("leases_lost", "Leases on hosts that a live worker lost."),
    "peer_sent": ("peer:sent", "URLs sent to peers."),
    "peer_withheld": ("peer:withheld", "Dead or exhausted URLs that were not sent to a peer."),
    "peer_refused": ("peer:refused", "Sent URLs that a peer rejected."),
    "peer_refused_dead": ("peer:refused_dead", "Sent URLs that a peer reported as dead."),
    "peer_received": ("peer:received", "URLs that peers offered."),
    "peer_rejected": ("peer:rejected", "Peers' URLs that were rejected here."),
    "peer_rejected_dead": ("peer:rejected_dead", "Peers' URLs that were rejected here as dead."),
}


def exposition(service: Service) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Deployment(service))
    return generate_latest(registry)


class _Deployment(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> Iterator[Metric]:
        fleet = self._service.state.fleet
        measures = fleet.measure()
        totals, settings = measures.totals, self._service.deployment.settings
        # A stage with nothing to do must read 0: an autoscaler takes a missing series for a fault.
        demand = dict.fromkeys([*settings.handlers, settings.render_stage], 0) | measures.demand
        yield _gauges("demand", "Hosts, or a handler's pages, that could use a slot now.", "stage", demand)
        yield from self._crawls()
        for name, meaning, value in (
            ("blocked_hosts", "Hosts under a block.", measures.blocked_hosts),
            ("dead_urls", "URLs marked dead.", measures.dead_urls),
            ("quarantined_urls", "URLs in quarantine.", measures.quarantined_urls),
            ("workers", "Workers that are alive.", len(fleet.roll_call()[0])),
            *(gauge for feature in self._service.state.slices for gauge in feature.gauges()),
        ):
            yield GaugeMetricFamily(f"hostwise_{name}", meaning, value)

        yield CounterMetricFamily(
            "hostwise_pages", "Pages fetched and stored.", totals[f"n:{OUTCOME_CODES['fetched']}"]
        )
        outcomes = CounterMetricFamily("hostwise_outcomes", "URLs that ended.", labels=["outcome"])
        for outcome, code in OUTCOME_CODES.items():
            outcomes.add_metric([outcome], totals[f"n:{code}"])
        yield outcomes
        for name, (counter, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"hostwise_{name}", meaning, totals[counter])

        bounds = [*map(str, LATENCY_BUCKETS), "+Inf"]
        buckets = list(zip(bounds, accumulate(totals[f"latency:{i}"] for i in range(len(bounds))), strict=True))
        yield HistogramMetricFamily(
            "hostwise_latency_seconds", "Latency of responses.", buckets, totals["latency_us"] / 1e6
        )

    def _crawls(self) -> Iterator[Metric]:
        census = self._service.state.crawls.census()
        yield GaugeMetricFamily("hostwise_backlog", "URLs with no outcome yet, due or not.", census.waiting)
        yield _gauges("crawls", "Crawls in each state.", "state", census.crawls)


def _gauges(name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    family = GaugeMetricFamily(f"hostwise_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
