import json
import subprocess

from tests.support.fleet import ENVIRONMENT, HOSTWISE, hostwise
from tests.support.processes import running
from tests.support.web import Reply


def test_watch_prints_changes_until_it_is_stopped_and_goes_on_without_urls(site, tmp_path):
    web = site({"/": [Reply(body="one"), Reply(body="two")]})

    def watch(*arguments, lines):
        command = [*HOSTWISE, "watch", *arguments, "--allow-private", "--delay", "0"]
        with running(command, cwd=tmp_path, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process:
            seen = [process.stdout.readline().split()[-2:] for _ in range(lines)]
        assert process.returncode == 0
        return seen

    assert "--every" in hostwise("watch", web.url(), cwd=tmp_path, expect=2).stderr
    assert watch(web.url(), "--every", "200ms..1s", lines=2) == [["new", web.url()], ["changed", web.url()]]
    web.routes["/"] = Reply(404)
    assert watch(lines=1) == [["gone", web.url()]]

    first, *later = json.loads(hostwise("changes", "--json", cwd=tmp_path).stdout)
    assert json.loads(hostwise("changes", "--after", first["cursor"], "--json", cwd=tmp_path).stdout) == later != []
    assert hostwise("unwatch", web.url(), cwd=tmp_path).stdout == "Stopped watching 1 URL.\n"
