"""Whom the browser runs as when hostwise is root, on this machine and on machines that allow less."""

import os
import pwd
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

from tests.render.pages import app
from tests.support.fleet import ENVIRONMENT, HOSTWISE, hostwise, write_settings
from tests.support.processes import eventually, running
from tests.support.programs import require_program
from tests.support.web import Reply

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.geteuid() != 0 or subprocess.call(["unshare", "-m", "unshare", "-U", "true"]) != 0,
    reason="needs root, with the right to make namespaces",
)

# As in a container: no right to mount, and no user namespaces, which the kernel denies after a chroot.
CONTAINED = ["unshare", "--mount", "sh", "-c", 'mount -n --rbind / /mnt && exec chroot /mnt env -C "$PWD" "$@"', "sh"]
CONTAINED += ["setpriv", "--bounding-set=-sys_admin"]
NOBODY = pwd.getpwnam("nobody").pw_uid


@pytest.fixture
def folder():
    """Open to everyone, as pytest's own are not, with a page that an earlier release left readable."""
    require_program("chromium")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        (Path(name) / "out/rendered/0123456789").mkdir(parents=True)
        (Path(name) / "out/rendered/0123456789/old").write_text("a private page")
        subprocess.check_call(["chmod", "-R", "a+rX", name])
        yield Path(name)


def readable_by(process, out):
    """What its user can read, with its view of the file system."""
    view = ["nsenter", "-t", str(process.pid), "--mount", "--root", "-S", str(NOBODY), "-G", str(NOBODY)]
    assert subprocess.call([*view, "test", "-r", "/etc/passwd"]) == 0
    paths = ["rendered/0123456789/old", "warc", "state", "hostwise.log"]
    return [path for path in paths if subprocess.call([*view, "test", "-r", out / path]) == 0]


def render_once(folder, site, look, before=(), **settings):
    """Call `look` with the browser and a renderer while a page is open. Return what `crawl` and `doctor` said."""
    looked = threading.Event()
    routes = {"/": app("await fetch('/hold'); show(6 * 7 + '!')"), "/hold": lambda hit: looked.wait(90) and Reply()}
    web, options = site(routes), {"cwd": folder, "env": ENVIRONMENT, "text": True}
    write_settings(folder, {"allow_private": True, "politeness": {"delay": 0}, "http": {"timeout": "90s"}, **settings})
    command = [*before, *HOSTWISE, "crawl", web.url(), "--render", "always"]
    with running(command, stderr=subprocess.PIPE, **options) as crawl, crawl.stderr:
        try:
            eventually(lambda: "/hold" in web.paths(), timeout=90)
            ours = [one for one in psutil.Process(crawl.pid).children(recursive=True) if one.name() == "chromium"]
            look(ours[0], next(one for one in ours if "--type=renderer" in " ".join(one.cmdline())))
        finally:
            looked.set()
        said = crawl.stderr.read()
        assert crawl.wait(90) == 0, said
    assert "42!" in hostwise("cat", web.url(), "--rendered", cwd=folder).stdout
    return said, subprocess.check_output([*before, *HOSTWISE, "doctor"], **options)


def test_the_browser_is_nobody_has_its_sandbox_and_cannot_read_the_output(folder, site):
    homes = []

    def look(browser, renderer):
        assert set(browser.uids()) == {NOBODY}
        assert "Seccomp:\t2" in Path(f"/proc/{renderer.pid}/status").read_text()
        assert os.readlink(f"/proc/{renderer.pid}/ns/user") != os.readlink("/proc/self/ns/user")
        assert readable_by(browser, folder / "out") == []
        homes.append(" ".join(browser.cmdline()).rpartition("--user-data-dir=")[2].split()[0])
        assert Path(homes[0]).stat().st_uid == NOBODY

    assert "without its sandbox" not in "".join(render_once(folder, site, look))
    assert not Path(homes[0]).exists()
    assert (folder / "out/rendered/0123456789/old").read_text() == "a private page"


def test_without_namespaces_it_is_still_nobody_and_says_that_it_has_no_sandbox(folder, site):
    def look(browser, renderer):
        assert set(browser.uids()) == set(renderer.uids()) == {NOBODY}
        assert readable_by(browser, folder / "out") == []

    for said in render_once(folder, site, look, before=CONTAINED):
        assert said.count("without its sandbox, as nobody") == 1


def test_a_browser_that_only_root_can_run_is_run_with_a_warning(folder, site):
    (program := folder / "private-browser").write_text('#!/bin/sh\nexec chromium "$@"\n')
    program.chmod(0o700)

    def look(browser, renderer):
        assert set(browser.uids()) == {0}

    for said in render_once(folder, site, look, render={"chromium": str(program)}):
        assert said.count("as root, without its sandbox") == 1
