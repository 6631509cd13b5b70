"""docs/tutorial.md, followed from top to bottom. Only its ports are changed."""

import contextlib
import re
import shutil

from tests.manual.pages import ROOT, blocks
from tests.manual.terminal import Terminal, exchanges, matches
from tests.support.processes import eventually, free_port, is_listening

SHOP, REDIS, FLOWER = "8000", "6380", "5555"
SERVERS = {"python shop.py": SHOP, "redis-server": REDIS, "hostwise flower": FLOWER}
# These read what the workers write, which a reader's typing leaves them time for.
REPEATABLE = ("sort notes.txt", "grep token", "curl")


def test_the_tutorial_prints_what_it_shows(tmp_path):
    shutil.copy(ROOT / "docs/tutorial/shop.py", tmp_path)
    ports = {shown: str(free_port()) for shown in SERVERS.values()}
    with contextlib.ExitStack() as stack:
        terminal = Terminal(stack, tmp_path, HOSTWISE_FLOWER__PORT=ports[FLOWER])
        for block in blocks("docs/tutorial.md", "console", "python", "toml"):
            text = re.sub(rf"\b({'|'.join(ports)})\b", lambda port: ports[port[0]], block.text)
            if block.language == "console":
                for command, shown in exchanges(text):
                    follow(terminal, command, shown, ports)
            else:
                (tmp_path / block.file).write_text(text)


def follow(terminal, command, shown, ports):
    if command.endswith("&"):
        terminal.start(command)
        for port in [int(ports[port]) for server, port in SERVERS.items() if command.startswith(server)]:
            eventually(lambda port=port: is_listening(port), timeout=90)
        return
    if command.startswith(REPEATABLE):
        with contextlib.suppress(AssertionError):  # the assertion below shows the difference
            eventually(lambda: matches(shown, terminal.run(command, check=False)), step=0.2)
    printed = terminal.run(command)
    assert matches(shown, printed), f"$ {command}\n{printed}\nbut the tutorial shows\n{shown}"


def test_only_times_and_what_is_left_out_may_differ():
    shown = "Enqueued: 1\n...\n6 URLs in 9.8s at 12:01:40\n"
    assert matches(shown, "Enqueued: 1\n3 done\n6 URLs in 11s at 08:30:00\n")
    assert not matches(shown, "Enqueued: 1\n5 URLs in 9.8s at 12:01:40\n")
    assert not matches(shown, "Enqueued: 1\n6 URLs in 9.8s at 12:01:40\nTraceback\n")
