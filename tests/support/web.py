"""The scripted site that hostwise ships, with shorthands for our own tests."""

import contextlib
import itertools
from dataclasses import replace

from hostwise import testing
from hostwise.testing import HANG_UP, Reply

__all__ = ["HANG_UP", "Reply", "Site", "gaps", "page", "redirect", "sites"]


def page(*links, **headers):
    return Reply(body="".join(f'<a href="{link}">link</a>' for link in links) or "<p>leaf", headers=headers)


def redirect(location, status=302, **headers):
    return Reply(status, b"", {"Location": location, **headers})


class Site(testing.Site):
    """A path without a route is a page, and an underscore in a header's name is a hyphen."""

    def urls(self, count):
        return [self.url(f"/{number}") for number in range(count)]

    def reply_to(self, hit):
        if hit.path != "/robots.txt" and self.routes.keys().isdisjoint((hit.path, "*")):
            return Reply()
        reply = super().reply_to(hit)
        return replace(reply, headers={name.replace("_", "-"): value for name, value in reply.headers.items()})


@contextlib.contextmanager
def sites():
    """Yields a function that starts a Site. All are stopped at the end."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Site(*args, **options))


def gaps(hits):
    return [later.at - earlier.at for earlier, later in itertools.pairwise(hits)]
