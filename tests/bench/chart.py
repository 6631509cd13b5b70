"""The picture of the throttled runs: pages fetched over time, and the 429s that each crawler drew."""

import matplotlib
from matplotlib.figure import Figure

from tests.bench.web import BURST, rate_of

_STYLES = {
    "hostwise, 1 worker": {"color": "#0072b2", "linewidth": 2.2},
    "hostwise, 3 workers": {"color": "#56b4e9", "linewidth": 2.2, "linestyle": "--"},
    "Scrapy, no delay": {"color": "#d55e00"},
    "Scrapy, AutoThrottle": {"color": "#cc79a7"},
    "Scrapy, 1 s delay": {"color": "#e69f00"},
}
_MOST_POINTS = 150


def draw(path, web, logs, ideal):
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    pages, refusals = figure.subplots(1, 2, width_ratios=(5, 2))

    moments = [ideal * step / 60 for step in range(61)]
    allowed = [sum(min(web.pages, BURST + rate_of(host) * at) for host in range(web.hosts)) for at in moments]
    pages.plot(moments, allowed, color="#777777", linestyle=":", label="what the limits allow")
    for name, log in logs.items():
        points = [(at, count) for count, at in enumerate((at for at, _, status, _ in log if status == 200), 1)]
        points = [(0, 0), *points[:: 1 + len(points) // _MOST_POINTS], (log[-1][0], len(points))]
        lost = web.size - points[-1][1]
        label = f"{name}: {f'lost {lost:,} pages' if lost else f'{points[-1][0]:.0f} s'}"
        pages.plot(
            *zip(*points, strict=True), label=label, marker="x" if lost else "o", markevery=[-1], **_STYLES[name]
        )
    pages.set(xlabel="seconds", xlim=(0, None), ylim=(0, web.size * 1.05))
    pages.set_title(f"Pages fetched, of {web.size:,} on {web.hosts} rate-limited hosts", loc="left", fontsize=10)
    figure.legend(loc="outside lower center", ncols=3, frameon=False, fontsize=8)

    rates = [100 * sum(status == 429 for _, _, status, _ in log) / web.size for log in logs.values()]
    bars = refusals.barh(list(logs), rates, color=[_STYLES[name]["color"] for name in logs], height=0.6)
    refusals.bar_label(bars, fmt="%.1f", padding=3, fontsize=8)
    refusals.set(xticks=[], xlim=(0, 1.3 * max(1, *rates)))
    refusals.set_title("429s per 100 pages", loc="left", fontsize=10)
    refusals.invert_yaxis()
    refusals.spines["bottom"].set_visible(False)

    for axes in (pages, refusals):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "hostwise"}):
        figure.savefig(path, metadata={"Date": None})
