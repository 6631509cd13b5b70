"""Chromium has no sandbox as root, so root runs it as `nobody`. This finds out how far that works on this machine."""

import contextlib
import functools
import os
import pwd
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hostwise._render.installed import find_chromium
from hostwise._settings.render import Render

_USER = "nobody"
_LAUNCHER = str(Path(__file__).with_name("unprivileged.sh"))
# The rest of a worker's environment holds its settings and keys.
_PASSED_ON = ("PATH", "LANG", "LC_", "TZ", "FONTCONFIG_", "LD_LIBRARY_PATH", "CHROME_DEVEL_SANDBOX")
_TRIAL = ("--headless", "--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND", "--dump-dom", "about:blank")
_LONGEST_TRIAL = 30.0


@dataclass(frozen=True, slots=True)
class Confinement:
    chromium: str
    out: Path
    user: pwd.struct_passwd | None = None  # None keeps our own
    hides_out: bool = False
    has_sandbox: bool = True

    @property
    def warning(self) -> str | None:
        if self.has_sandbox:
            return None
        if self.user:
            return f"Chromium runs without its sandbox, as {_USER}, because this machine allows no user namespaces"
        return (
            f"Chromium runs as root, without its sandbox, because `setpriv` cannot start {self.chromium} as {_USER}. "
            "A page that breaks into it has this machine"
        )

    @contextlib.contextmanager
    def launch_options(self) -> Iterator[dict[str, Any]]:
        """Playwright's, for one browser."""
        options = {"executable_path": self.chromium, "chromium_sandbox": self.has_sandbox}
        if self.user is None:
            yield options
            return
        with self._environment(self.chromium) as env:
            yield options | {"executable_path": _LAUNCHER, "env": env}

    def can_run(self, program: str, *arguments: str) -> bool:
        try:
            with self._environment(program) as env:
                quiet: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                return not subprocess.call([_LAUNCHER, *arguments], env=env, timeout=_LONGEST_TRIAL, **quiet)
        except subprocess.TimeoutExpired:
            return True  # refusals come at once, and a busy machine must not cost the sandbox
        except OSError:
            return False

    @contextlib.contextmanager
    def _environment(self, program: str) -> Iterator[dict[str, str]]:
        assert self.user
        folder = _temporary_folder()
        with tempfile.TemporaryDirectory(prefix="hostwise-browser-", dir=folder, ignore_cleanup_errors=True) as home:
            os.chown(home, self.user.pw_uid, self.user.pw_gid)
            yield {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)} | {
                "HOME": home,
                "TMPDIR": str(folder),
                "BROWSER_PROGRAM": program,
                "BROWSER_UID": str(self.user.pw_uid),
                "BROWSER_GID": str(self.user.pw_gid),
                "BROWSER_HIDES": str(self.out) if self.hides_out else "",
            }


def find_confinement(settings: Render, out: str) -> Confinement:
    """The best that works here. Like `find_chromium`, it raises if there is no browser."""
    plain = Confinement(os.path.abspath(find_chromium(settings)), Path(out).resolve())
    return _best_for_root(plain, plain.out.is_dir()) if os.geteuid() == 0 else plain


@functools.cache
def _best_for_root(plain: Confinement, has_out: bool) -> Confinement:
    with contextlib.suppress(KeyError):
        unprivileged = replace(plain, user=pwd.getpwnam(_USER))
        # Hiding needs the right to mount, and a folder that holds nothing that the browser needs.
        may_hide = has_out and not _temporary_folder().is_relative_to(plain.out)
        for way in (replace(unprivileged, hides_out=may_hide), unprivileged):
            if way.can_run(way.chromium, "--version"):
                # The first is quick. Where it fails, Chromium may still have a setuid helper or an AppArmor profile.
                has_sandbox = way.can_run("unshare", "-Urnpf", "true") or way.can_run(way.chromium, *_TRIAL)
                return replace(way, has_sandbox=has_sandbox)
    return replace(plain, has_sandbox=False)


def _temporary_folder() -> Path:
    """Root's own may be closed to others."""
    own = Path(tempfile.gettempdir()).resolve()
    is_open = own.stat().st_mode & stat.S_IWOTH and all(each.stat().st_mode & stat.S_IXOTH for each in own.parents)
    return own if is_open else Path("/tmp")
