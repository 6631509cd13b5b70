"""Webs that nginx serves: Python's manual, gzipped on the fly, or one file on every host."""

import contextlib
import functools
import os
import shutil
import socket
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser

from tests.bench.pages import ROBOTS
from tests.bench.web import Seen, Server, Web, address_of, require
from tests.support.processes import eventually, free_port, running

MANUAL = Path("/usr/share/doc/python3/html")

_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{ worker_connections {connections}; }}
http {{
    log_format seen '$msec $server_addr $connection $status $request_uri $gzip_ratio';
    access_log access.log seen;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    ssl_protocols TLSv1.2 TLSv1.3;
    sendfile on;
    types {{}}
    {servers}
}}
"""
_SERVER = """server {{
    listen {address}:{port} {tls};
    location = /robots.txt {{ default_type text/plain; root .; }}
    location / {{ {location} }}
}}"""


class _NginxWeb(Web):
    is_gzipped_on_the_fly = False
    broken_links = ()

    @contextlib.contextmanager
    def serving(self, folder, lifetime=None):
        nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
        require(nginx, "nginx is not installed: `./bootstrap test` installs it")
        (prefix := folder / "nginx").mkdir()
        (prefix / "robots.txt").write_bytes(ROBOTS)
        port = free_port()
        certificates = _certificates(self.hosts, folder / "ca.pem", prefix) if self.tls else [""] * self.hosts
        servers = [
            _SERVER.format(address=address_of(host), port=port, tls=tls, location=self.location)
            for host, tls in enumerate(certificates)
        ]
        (prefix / "nginx.conf").write_text(_CONFIG.format(connections=3 * self.hosts + 100, servers="\n".join(servers)))
        command = [nginx, "-p", prefix, "-c", "nginx.conf", "-e", "error.log"]
        with running(command, stdin=subprocess.DEVNULL, start_new_session=True) as process:
            eventually(lambda: process.poll() is not None or _accepts(address_of(self.hosts - 1), port), timeout=120)
            require(process.poll() is None, f"nginx did not start: {(prefix / 'error.log').read_text()[-2000:]}")
            yield Server(self, folder, port, lambda: self._seen(prefix / "access.log"))

    def _seen(self, log):
        lines = [line for line in map(str.split, log.read_text().splitlines()) if line[4] not in self.broken_links]
        pages = [line for line in lines if line[3] == "200" and line[4] != "/robots.txt"]
        robots = [line for line in lines if line[4] == "/robots.txt"]
        require(not self.is_gzipped_on_the_fly or all(line[5] != "-" for line in pages), "a page was not gzipped")
        different = len({(line[1], line[4]) for line in pages})
        return Seen(
            pages=different,
            repeats=len(pages) - different,
            robots=len({line[1] for line in robots}),
            strays=len(lines) - len(pages) - len(robots),
            connections=len({line[2] for line in lines}),
            last_page_at=float(lines[-1][0]) - float(lines[0][0]) if lines else 0,
            log=[],
        )


@dataclass(frozen=True)
class ManualWeb(_NginxWeb):
    """The hosts take the pages of Debian's python3-doc in turn, starting again when those run out."""

    is_gzipped_on_the_fly = True
    # Without a charset, Scrapy would spend most of its time on guessing one.
    location = f"default_type text/html; charset utf-8; gzip on; root {MANUAL};"

    def path(self, host, number):
        paths = _manual_paths()
        return paths[(host * self.pages + number) % len(paths)]

    def page(self, host, number):
        return (MANUAL / self.path(host, number)[1:]).read_bytes()


@dataclass(frozen=True)
class WholeManualWeb(ManualWeb):
    """Each host has all of the manual that links lead to, from its first page."""

    pages: int = field(default_factory=lambda: len(_linked_paths()[0]))
    # hostwise follows <link rel=search> too, and both must get the same pages.
    location = ManualWeb.location + " location /_static/ { return 404; }"

    @property
    def broken_links(self):
        return _linked_paths()[1] | {"/_static/opensearch.xml"}

    def path(self, host, number):
        return _linked_paths()[0][number]


@dataclass(frozen=True, kw_only=True)
class FileWeb(_NginxWeb):
    """Every host serves the file. If its name ends in .gz, that is its content coding."""

    file: Path
    content_type: str
    pages: int = 1

    @property
    def location(self):
        return f"default_type {self.content_type}; gzip_static always; root {self.file.parent};"

    def path(self, host, number):
        return "/" + self.file.name.removesuffix(".gz")


@functools.cache
def _manual_paths():
    paths = sorted(f"/{path.relative_to(MANUAL)}" for path in MANUAL.rglob("*.html"))
    require(paths, "python3-doc is not installed: `./bootstrap test` installs it")
    return [path for path in paths if not path.startswith("/search")]  # which robots.txt disallows


@functools.cache
def _linked_paths():
    """Those that exist, and those that do not."""
    require(MANUAL.exists(), "python3-doc is not installed: `./bootstrap test` installs it")
    existing, known = ["/index.html"], {"/index.html"}
    for path in existing:
        hrefs = {link.attrs["href"] for link in LexborHTMLParser((MANUAL / path[1:]).read_bytes()).css("a[href]")}
        links = {urlsplit(urljoin(path, href)) for href in {href.partition("#")[0].strip() for href in hrefs}}
        new = {
            link.path for link in links if not (link.scheme or link.netloc or link.path.startswith("/search"))
        } - known
        known |= new
        existing += sorted(path for path in new if (MANUAL / path[1:]).is_file())
    return existing, known - set(existing)


def _certificates(hosts, ca_file, folder):
    """One for each host, as on the real web."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file)
    for host in range(hosts):
        authority.issue_cert(address_of(host)).private_key_and_cert_chain_pem.write_to_path(folder / f"{host}.pem")
        yield f"ssl; ssl_certificate {host}.pem; ssl_certificate_key {host}.pem"


def _accepts(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0
