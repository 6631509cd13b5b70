from tests.support.keys import undeclared_keys


def test_a_key_that_nobody_declares_is_found_and_so_is_one_that_never_expires(redis):
    client = redis.client
    client.hset("hw1:{3}:urls:abc", "id", "FF0")
    client.set("hw1:{meta}:reply:1", "x", ex=60)
    assert undeclared_keys(client) == []
    for name in (wrong := [b"hw1:{3}:notes:abc", b"hw1:{3}:reply:2", b"hw1:{4}:urls:abc"]):
        client.set(name, "x")
    assert sorted(undeclared_keys(client)) == wrong
