"""The console behind nginx, with TLS, a password and a path prefix."""

import contextlib

from playwright.sync_api import expect

from tests.deployment.certificates import issue
from tests.monitor.serving import click, flower_in, toast
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import require_program

PROXIED = ["--set", "flower.url_prefix=/crawler", "--set", "flower.auth=admin:a password"]


@contextlib.contextmanager
def nginx_before(flower, folder):
    """The location is the one in docs/monitoring.md."""
    port, (_, certificate, key) = free_port(), issue(folder)
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{ access_log off; {temporary}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                location /crawler/ {{
                    proxy_pass http://127.0.0.1:{flower.port};
                    proxy_set_header Host $http_host;
                    proxy_read_timeout 90s;
                    client_max_body_size 4m;
                }}
            }}
        }}""")
    with running([require_program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]):
        eventually(lambda: is_listening(port))
        yield f"https://127.0.0.1:{port}/crawler"


def walk_through(browser, url, web):
    """Every link, script, form and button must stay under the prefix."""
    login = {"username": "admin", "password": "a password"}
    with browser.new_context(ignore_https_errors=True, http_credentials=login) as context:
        tab, problems = context.new_page(), []
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("response", lambda got: got.status < 400 or problems.append((got.status, got.url)))
        tab.goto(f"{url}/")
        for name in ("Tasks", "Broker", "Failures", "Hosts", "Crawls"):
            tab.get_by_role("navigation", name="Primary").get_by_role("link", name=name).click()
            expect(tab).to_have_title(f"{name} · Flower")
        click(tab, "Enqueue URLs")
        tab.get_by_label("URLs, one a line").fill(web.url())
        tab.get_by_role("dialog").get_by_label("Crawl").fill("proxied")
        click(tab.get_by_role("dialog"), "Enqueue")
        toast(tab).get_by_role("link").click()
        tab.get_by_label("Find a URL or a host").fill(web.url())
        tab.keyboard.press("Enter")
        expect(tab.locator("#body pre")).to_have_text("ok")
        expect(tab.locator("#hw-banner")).to_be_hidden()
    assert problems == []


def test_the_console_works_under_a_prefix(fleet, browser, site, tmp_path):
    with flower_in(fleet.folder, *PROXIED, prefix="/crawler") as flower, nginx_before(flower, tmp_path) as url:
        assert flower.get("/api/hostwise/crawls").status_code == 401
        walk_through(browser.browser, url, site())
