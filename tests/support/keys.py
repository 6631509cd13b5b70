"""Every key in Redis must be one that the core or a slice declares."""

import re

from hostwise._core.state.keys import declared_keys

_TYPES = {"sorted set": "zset"}
# The same key in a partition and for the deployment.
_ON_BOTH_SIDES = ("reply:<call>", "synced")


def expression_for(pattern):
    place = "meta" if pattern.startswith("meta:") else r"\w+" if pattern in _ON_BOTH_SIDES else r"\d+"
    rest = re.sub(r"<\w+>", ".+", pattern.removeprefix("meta:")).replace("[", "(?:").replace("]", ")?")
    return re.compile(rf"hw1:\{{{place}\}}:{rest}".encode(), re.DOTALL)


DECLARED = [(expression_for(key.pattern), key) for key in declared_keys()]


def undeclared_keys(client):
    """Also those of another type, and those that should expire and do not."""
    pipeline = client.pipeline(transaction=False)
    for name in (names := client.keys("hw1:*")):
        pipeline.type(name).pttl(name)
    replies = pipeline.execute()
    return [
        name
        for name, kind, lifetime in zip(names, replies[::2], replies[1::2], strict=True)
        if kind != b"none"
        and not any(
            expression.fullmatch(name)
            and _TYPES.get(key.type, key.type).encode() == kind
            and not (key.expires and lifetime == -1)
            for expression, key in DECLARED
        )
    ]
