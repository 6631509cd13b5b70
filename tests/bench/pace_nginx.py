"""nginx's own `limit_req`, which the crawler is not told. Every figure comes from nginx's log.

It takes about 16 minutes, nearly all of them asleep. `python -m tests.bench.pace_nginx 10` runs only the faster scale.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

from tests.backoff.simulation import NGINX_HOSTS, settled_gap
from tests.bench import report
from tests.bench.plan import Plan, scratch
from tests.bench.report import Figure
from tests.bench.web import address_of, require
from tests.support.fleet import hostwise
from tests.support.processes import eventually, free_port, is_listening, running
from tests.test_real_site import NGINX

PAGES = 200
_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format seen '$msec $server_addr $status $request_uri';
    access_log access.log seen;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{ listen 127.0.0.1:{port}; }}
    {servers}
}}
"""
# The pages are a file, because `return` would answer before limit_req is asked.
_SERVER = """
    limit_req_zone $server_addr zone=zone{number}:64k rate={per_minute}r/m;
    server {{
        listen {address}:{port};
        limit_req zone=zone{number} {burst};
        limit_req_status {status};
        root .;
        location / {{ try_files /page.txt =404; }}
    }}
"""


def limit_req(plan, speedups=(1, 10)):
    require(NGINX, "nginx is not installed: `./bootstrap test` installs it")
    with ThreadPoolExecutor() as pool:
        logs = list(pool.map(lambda speedup: _crawl(plan, speedup), speedups))
    for speedup, log in zip(speedups, logs, strict=True):
        for number, host in enumerate(NGINX_HOSTS):
            yield from _figures(host, speedup, [line for line in log if line[1] == address_of(number)])


def _crawl(plan, speedup):
    """`speedup` multiplies the rates, and divides delay, base and decay."""
    with scratch() as folder:
        port = free_port()
        servers = [
            _SERVER.format(
                number=number,
                per_minute=round(60 * host.rate * speedup),
                address=address_of(number),
                port=port,
                burst=f"burst={host.burst - 1} nodelay" if host.burst > 1 else "",
                status=host.status,
            )
            for number, host in enumerate(NGINX_HOSTS)
        ]
        (folder / "nginx.conf").write_text(_CONFIG.format(port=port, servers="".join(servers)))
        (folder / "page.txt").write_text("A page.\n")
        urls = [f"http://{address_of(host)}:{port}/{page}" for host in range(len(servers)) for page in range(PAGES)]
        (folder / "urls.txt").write_text("\n".join(urls))
        settings = {"politeness.delay": 1, "backoff.base": 60, "backoff.decay": 1800}
        flags = [f"--set={name}={seconds / speedup:g}s" for name, seconds in settings.items()]
        with running([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "error.log"]):
            eventually(lambda: is_listening(port))
            command = ["crawl", "--from=urls.txt", "--allow-private", "--processes", 1, *flags, *plan.hostwise_flags]
            hostwise(*command, cwd=folder, timeout=3600)
        return [line.split() for line in (folder / "access.log").read_text().splitlines()]


def _figures(host, speedup, log):
    rate = host.rate * speedup
    name = f"{60 * rate:.0f}r/m, burst={host.burst - 1}, status {host.status}"
    pages = [float(at) for at, _, status, path in log if status == "200" and path != "/robots.txt"]
    require(len(pages) == PAGES, f"{name}: {len(pages)} of {PAGES} pages were fetched")
    refusals = sum(status == str(host.status) for _, _, status, _ in log)
    ideal = (PAGES - host.burst) / rate
    yield Figure(f"{name}: refusals per 100 pages", 100 * refusals / PAGES, "{:.1f}", at_most=2)
    yield Figure(f"{name}: settled gap ÷ limit", settled_gap(pages) * rate, "{:.2f}", at_least=0.85, at_most=1.15)
    yield Figure(f"{name}: time ÷ ideal", (pages[-1] - float(log[0][0])) / ideal, "{:.2f}", at_most=1.6)


if __name__ == "__main__":
    figures = list(limit_req(Plan(), [float(word) for word in sys.argv[1:]] or (1, 10)))
    print(report.HEADER, *report.rows("limit_req", [figures]), "", report.machine(), sep="\n")
