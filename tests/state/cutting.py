"""Cuts a migration short between two commands, as a kill would, however the migration sends them."""

import collections
import contextlib
import re
import threading
import time

import hiredis
import pytest
from redis.connection import AbstractConnection
from redis.exceptions import ResponseError

from _hostwise_redis.clock import RedisClock
from tests.state.mid_crawl import commands_for


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(most):
    """Yields the commands that have reached Redis."""
    send, sent = AbstractConnection.send_packed_command, []

    def send_some(connection, packed, check_health=True):
        if threading.current_thread() is not threading.main_thread():  # the lock is renewed by the clock, not by step
            return send(connection, packed, check_health)
        reader = hiredis.Reader()
        reader.feed(b"".join(packed))
        commands = list(iter(reader.gets, False))
        allowed = commands[: max(0, min(most - len(sent), len(commands)))]
        sent.extend(allowed)
        if allowed:
            send(connection, [hiredis.pack_command(tuple(command)) for command in allowed], check_health)
        if allowed != commands:
            for _ in allowed:
                with contextlib.suppress(ResponseError):
                    connection.read_response()
            raise Killed
        return None

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(AbstractConnection, "send_packed_command", send_some)
        yield sent


def steps_of(commands, client):
    """How many commands lead up to the first write of each kind. It runs them to see which write."""
    kinds, changes = collections.defaultdict(list), client.info("persistence")["rdb_changes_since_last_save"]
    for count, (verb, *words) in enumerate(commands, 1):
        if verb.upper() not in (b"HELLO", b"CLIENT"):
            with contextlib.suppress(ResponseError):
                client.execute_command(verb, *words)
        before, changes = changes, client.info("persistence")["rdb_changes_since_last_save"]
        if changes != before:
            kinds[verb, re.sub(rb"hw1:\{\w+\}:(\w+).*", rb"\1", words[0])].append(count)
    return sorted(counts[0] for counts in kinds.values())


def assert_any_cut_ends_the_same(client, load, migrate):
    """`load` puts the old state in place."""

    def start_over():
        client.flushall()
        load()

    def timeless(word):
        """Scripts read Redis's own clock."""
        is_recent = re.fullmatch(rb"\d{13}(\.0)?", word) and now - 1 < float(word) / 1000 < now + 3600
        return b"a time" if is_recent else word

    def contents():
        stored = ((verb, key, list(map(timeless, words))) for verb, key, *words in commands_for(client))
        return {(verb, key, *(words if verb == b"RPUSH" else sorted(words))) for verb, key, words in stored}

    now = time.time()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RedisClock, "now", lambda self: now)  # marks carry the time of the migration
        for _ in range(2):  # Redis learns the scripts in the first
            start_over()
            with killed_after(10**9) as commands:
                migrate()
        whole = contents()
        start_over()
        *steps, _ = steps_of(commands, client)
        assert len(steps) > 5
        for step in steps:
            start_over()
            with killed_after(step), pytest.raises(Killed):
                migrate()
            client.delete("hw1:{meta}:migrating")  # the lock would lapse in ten seconds
            migrate()
            assert not (differences := contents() ^ whole), (commands[step - 1][:4], differences)
