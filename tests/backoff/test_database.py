from contextlib import closing

from _hostwise_redis.database import Database
from _hostwise_redis.scripts import Script

ECHO = Script("echo", "-- args: word\nreturn word")


def test_a_crowd_of_calls_sends_an_unknown_script_once_a_partition(redis):
    words = [b"%d" % number for number in range(50)]
    with closing(Database(redis.url)) as database:
        redis.client.config_resetstat()
        calls = [ECHO(database.prefixes[number % 2], word=word) for number, word in enumerate(words)]
        assert database.run_many(calls) == words
    assert redis.client.info("commandstats")["cmdstat_eval"]["calls"] == 2
