"""The console behind nginx, with TLS: under a path prefix with a password, and bare with the token."""

import contextlib

from playwright.sync_api import expect

from tests.deployment.certificates import issue
from tests.monitor.serving import click, flower_in, toast
from tests.support.processes import eventually, free_port, is_listening, running
from tests.support.programs import require_program

PROXIED = ["--set", "flower.url_prefix=/crawler", "--set", "flower.auth=admin:a password"]


# As in docs/how-to/monitor.md.
DOCUMENTED = "proxy_set_header Host $http_host; proxy_set_header X-Forwarded-Proto $scheme;"
DOCUMENTED += "proxy_read_timeout 90s; client_max_body_size 4m;"


@contextlib.contextmanager
def nginx_before(flower, folder, prefix="/crawler", directives=DOCUMENTED):
    port, (_, certificate, key) = free_port(), issue(folder)
    temporary = "".join(f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (folder / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
        http {{ access_log {folder}/access.log; {temporary}
            server {{
                listen 127.0.0.1:{port} ssl; ssl_certificate {certificate}; ssl_certificate_key {key};
                location {prefix}/ {{ proxy_pass http://127.0.0.1:{flower.port}; {directives} }}
            }}
        }}""")
    with running([require_program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]):
        eventually(lambda: is_listening(port))
        yield f"https://127.0.0.1:{port}{prefix}"


def walk_through(browser, url, web, query=""):
    """Every link, script, form and button must stay under the prefix."""
    login = {"username": "admin", "password": "a password"}
    with browser.new_context(ignore_https_errors=True, http_credentials=login) as context:
        tab, problems = context.new_page(), []
        tab.on("pageerror", lambda error: problems.append(error))
        tab.on("response", lambda got: got.status < 400 or problems.append((got.status, got.url)))
        tab.goto(f"{url}/{query}")
        assert tab.url == f"{url}/"
        for name in ("Tasks", "Broker", "Failures", "Hosts", "Crawls"):
            tab.get_by_role("navigation", name="Primary").get_by_role("link", name=name).click()
            expect(tab).to_have_title(f"{name} · Flower")
        click(tab, "Enqueue URLs")
        tab.get_by_role("dialog").get_by_label("URLs, one a line").fill(web.url())
        tab.get_by_role("dialog").get_by_label("Crawl").fill("proxied")
        click(tab.get_by_role("dialog"), "Enqueue")
        toast(tab).get_by_role("link").click()
        tab.wait_for_url("**/crawl?name=proxied")
        tab.get_by_label("Find a URL, a host or a crawl").fill(web.url())
        tab.keyboard.press("Enter")
        expect(tab.locator("#body pre")).to_have_text("ok")
        expect(tab.locator("#hw-banner")).to_be_hidden()
        tab.get_by_role("link", name="proxied", exact=True).click()
        with tab.expect_download() as started:
            tab.locator("#results").get_by_role("link", name="JSON Lines").click()
        assert web.url() in started.value.path().read_text()
    assert problems == []


def test_the_console_works_under_a_prefix(fleet, browser, site, tmp_path):
    with flower_in(fleet.folder, *PROXIED, prefix="/crawler") as flower, nginx_before(flower, tmp_path) as url:
        assert flower.get("/api/hostwise/crawls").status_code == 401
        walk_through(browser.browser, url, site())


def test_the_link_works_under_a_prefix_and_is_no_referer(fleet, browser, site, tmp_path):
    chosen = ["--set", "flower.url_prefix=/crawler", "--set", "flower.token=a+chosen/token"]
    with flower_in(fleet.folder, *chosen, prefix="/crawler") as flower, nginx_before(flower, tmp_path) as url:
        walk_through(browser.browser, url, site(), "?token=a%2Bchosen/token")
    assert "chosen" not in flower.log.read_text()
    assert (tmp_path / "access.log").read_text().count("chosen") == 1  # nginx logs each request's Referer too


def test_a_bare_proxy_lets_nobody_in_without_the_token(flower, browser, tmp_path):
    with (
        nginx_before(flower, tmp_path, prefix="", directives="") as url,
        browser.browser.new_context(ignore_https_errors=True) as context,
    ):
        for path in ("/", "/crawls", "/api/hostwise/crawls", "/api/workers", "/static/js/flower.js", "/metrics"):
            assert context.request.get(url + path).status == 401, path
        tab = context.new_page()
        tab.goto(f"{url}/hosts")
        tab.get_by_label("Token").fill("a guess")
        click(tab, "Log in")
        expect(tab.get_by_role("alert")).to_contain_text("not this Flower's token")
        tab.get_by_label("Token").fill(flower.token)
        click(tab, "Log in")
        expect(tab).to_have_title("Hosts · Flower")
        assert [(cookie["secure"], cookie["httpOnly"]) for cookie in context.cookies()] == [(True, True)]
    assert flower.token not in (tmp_path / "access.log").read_text()
