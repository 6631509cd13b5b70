"""Two crawls, logged in to one real application as different users."""

import contextlib
import re
import sqlite3
import subprocess
import sys

from tests.identity.conftest import DELAY, PACED
from tests.identity.django_site import PASSWORDS
from tests.support.fleet import ROOT
from tests.support.processes import free_port, running

PATHS = ("", "auth/", "auth/user/", "auth/user/1/change/", "auth/user/2/change/", "auth/group/", "password_change/")


def users_shown(crawl):
    """Every page of the admin greets its user."""
    return [re.search(r"Welcome,\s*<strong>(\w+)", page.text)[1] for page in crawl.pages()]


def test_each_sees_its_own_pages_at_one_pace_through_a_refresh_and_an_expired_session(fleet, tmp_path):
    origin = f"http://{PACED}:{(port := free_port())}"
    command = [sys.executable, "-m", "tests.identity.django_site", PACED, port, tmp_path]

    def requests():
        return [line.split() for line in (tmp_path / "requests.log").read_text().splitlines()]

    def check(logins):
        for name, crawl in crawls.items():
            assert set(crawl.wait(90).outcomes) <= {"fetched", "not_modified"}
            assert users_shown(crawl) == [name] * 7
        assert sum(method == "POST" for _, method in requests()) == logins

    with running(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout.readline() == b"listening\n"
        crawls = {name: fleet.crawl() for name in PASSWORDS}
        for name, crawl in crawls.items():
            secrets = {"username": name, "password": PASSWORDS[name]}
            crawl.authorize(origin, login="tests.identity.logins:django_admin", secrets=secrets)
            crawl.enqueue(f"{origin}/admin/{path}" for path in PATHS)
        check(logins=2)
        assert [crawl.refresh() for crawl in crawls.values()] == [7, 7]
        check(logins=2)

        with contextlib.closing(sqlite3.connect(tmp_path / "site.db")) as database, database:
            database.execute("UPDATE django_session SET expire_date = '2001-01-01'")
        assert [crawl.refresh() for crawl in crawls.values()] == [7, 7]
        check(logins=4)
        assert fleet.crawl().submit(f"{origin}/admin/").get(60).url.startswith(f"{origin}/admin/login/")

    times = [float(at) for at, _ in requests()]
    assert times[-1] - times[1] >= DELAY * (len(times) - 3)
