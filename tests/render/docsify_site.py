"""A manual that docsify builds in the browser. `./bootstrap test` installs docsify from npm."""

from pathlib import Path

from tests.support.web import Reply

DOCSIFY = Path(__file__).parents[2] / ".tools/spa/node_modules/docsify/lib"
_SHELL = """<!doctype html><meta charset=utf-8><link rel=stylesheet href=/lib/theme.css><div id=app></div>
<script>$docsify = {routerMode: "MODE", loadSidebar: true, noEmoji: true}</script>
<script src=/lib/docsify.min.js></script>"""


def routes(chapters, mode="history"):
    """As such sites are served: every path that is no file gets the same shell, or only `/` does and has routes."""

    def file(body, content_type="text/markdown; charset=utf-8"):
        return Reply(body=body, headers={"Content-Type": content_type})

    return {
        "*" if mode == "history" else "/": Reply(body=_SHELL.replace("MODE", mode)),
        "/lib/docsify.min.js": file((DOCSIFY / "docsify.min.js").read_bytes(), "text/javascript"),
        "/lib/theme.css": file((DOCSIFY / "themes/pure.css").read_bytes(), "text/css"),
        "/README.md": file("# Manual\n\nStart here."),
        "/_sidebar.md": file("".join(f"- [Chapter {n}](/chapter{n})\n" for n in range(chapters))),
        **{f"/chapter{n}.md": file(f"# Chapter {n}\n\nThe **text** of chapter {n}.") for n in range(chapters)},
    }
