"""CPU used while many hosts on one address wait in line, at one request a second: python -m tests.bench.groups"""

import argparse
import socket
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.fleet import fleet_of
from tests.support.processes import eventually
from tests.support.web import gaps, sites

ADDRESS = "127.0.0.1"


def getaddrinfo(host, port, *arguments, **options):
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (ADDRESS, port or 0))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=30)
    given = parser.parse_args()
    settings = {"politeness": {"delay": 1, "group_by": "ip"}, "dns": {"resolver": "tests.bench.groups:getaddrinfo"}}
    with tempfile.TemporaryDirectory() as folder, sites() as site, fleet_of(Path(folder), **settings) as fleet:
        web = site(address=ADDRESS)
        processes = [psutil.Process(pid) for pid in (*fleet.worker_pids(), fleet.redis.process.pid)]

        def cpu():
            return [sum(process.cpu_times()[:2]) for process in processes]

        def shares(seconds):
            before = cpu()
            time.sleep(seconds)
            worker, redis = ((end - begin) / seconds for begin, end in zip(before, cpu(), strict=True))
            return f"{worker + redis:.1%} of a core (worker {worker:.1%}, Redis {redis:.1%})"

        print(f"with nothing to do: {shares(given.seconds / 3)}")
        before = sum(cpu())
        fleet.crawl().enqueue(f"http://h{number}.test:{web.port}/" for number in range(given.hosts))
        eventually(lambda: fleet.state.fleet.measure().demand["fetch"] <= 2, timeout=600, step=1)
        print(f"lining up {given.hosts:,} hosts: {sum(cpu()) - before:.1f} s of CPU, once")
        requests = len(web.log)
        print(f"while they wait: {shares(given.seconds)}")
        print(f"{len(web.log) - requests} requests meanwhile; the shortest gap was {min(gaps(web.log)):.3f} s")


if __name__ == "__main__":
    main()
