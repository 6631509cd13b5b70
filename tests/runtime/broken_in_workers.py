"""A resolver that passes the supervisor's checks, and cannot be imported in a fetch worker."""

import sys

if (monkey := sys.modules.get("gevent.monkey")) and monkey.is_module_patched("socket"):
    raise RuntimeError("no gevent, please")


def resolve(host):
    return []
