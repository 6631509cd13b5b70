"""A stub for the `dns.resolver` setting. It answers from a file in the worker's folder, and logs what it was asked."""

import json
import socket
from pathlib import Path

RESOLVER = {"resolver": "tests.support.dns:getaddrinfo"}
SERVFAIL = "SERVFAIL"


def getaddrinfo(host, port, *arguments, **options):
    with open("lookups.log", "a") as log:
        log.write(host + "\n")
    zone = json.loads(Path("zone.json").read_text())
    answer = zone.get(host, zone.get(f"*.{host.partition('.')[2]}", zone.get("*")))
    if answer is None:
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
    if answer == SERVFAIL:
        raise socket.gaierror(socket.EAI_AGAIN, "Temporary failure in name resolution")
    return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (answer, port or 0))]


def set_zone(folder, zone):
    """Names that are not listed, and not covered by "*.parent" or "*", do not exist."""
    (folder / "zone.draft").write_text(json.dumps(zone))
    (folder / "zone.draft").replace(folder / "zone.json")


def lookups(folder):
    return (folder / "lookups.log").read_text().split()
