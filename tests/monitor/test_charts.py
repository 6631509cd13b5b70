from hostwise._console import charts
from hostwise._console.throughput import Throughput
from hostwise._model.reports import Incident, moment


def test_totals_that_fall_give_no_negative_rate():
    throughput = Throughput()
    for at, total in enumerate([0, 30, 4, 10]):
        throughput.record(2 * at, total, 100 * total)
    assert [(rate.responses, rate.bytes) for rate in throughput.rates()] == [(15, 1500), (0, 0), (3, 300)]
    assert charts.line(throughput.rates()) == charts.Line("93.33,25.00 96.67,100.00 100.00,85.00", 93.33, 20, 60)


def test_the_chart_keeps_a_quarter_of_an_hour():
    throughput = Throughput()
    for at in range(0, 5000, 2):
        throughput.record(at, 0, 0)
    assert charts.line(throughput.rates()).span == 900


def test_a_long_block_runs_off_the_edge_and_a_short_one_stays_visible():
    spans = {"long": (600, 10**6), "short": (0, 0.001)}
    incidents = [Incident(host, moment(start), moment(end), 1, "429", 0) for host, (start, end) in spans.items()]
    rows = charts.timeline(incidents, moment(800)).rows
    assert [(bar.left, bar.width) for bars in rows.values() for bar in bars] == [(50, 50), (0, 0.3)]
