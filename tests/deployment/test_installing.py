"""Installs offline, into environments that borrow from this one only what hostwise declares that it needs."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.fleet import ROOT, read_results
from tests.support.programs import require_program
from tests.support.web import page

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
ENVIRONMENT["PATH"] += f"{os.pathsep}{Path(sys.executable).parent}"  # where bootstrap may have put redis-server


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def files_under(*folders):
    found = ((folder, path) for folder in folders for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder.parent) for folder, path in found if path.is_file()}


def installed_for(requirements, extras=()):
    """The top-level files and folders of these requirements, and of theirs."""
    found = set()
    for requirement in map(Requirement, requirements):
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            package = distribution(requirement.name)
            found |= {package.locate_file(top) for top in {file.parts[0] for file in package.files} - {".."}}
            found |= installed_for(package.requires or (), requirement.extras)
    return found


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as it is now, committed."""
    folder, git = tmp_path_factory.mktemp("repository"), require_program("git")
    for name in ("backoff", "tasks"):
        shutil.copytree(ROOT / name, folder / name)
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    run(git, "init", "-q", cwd=folder)
    run(git, "add", ".", cwd=folder)
    author = ("-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false")
    run(git, *author, "commit", "-qm", "Everything", cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_is_complete_and_crawls(source, repository, tmp_path, site):
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", *OFFLINE, repository, cwd=tmp_path)
        [requirement] = tmp_path.glob("*.whl")
    venv.create(home := tmp_path / "venv", symlinks=True)
    [packages] = home.glob("lib/*/site-packages")
    # For pip and hatchling. Python reads no .pth file in a borrowed folder, so the editable install stays unseen.
    (packages / "borrowed.pth").write_text(str(distribution("hatchling").locate_file("")))
    run(home / "bin/python", "-m", "pip", "install", *OFFLINE, "--no-compile", "-I", requirement, cwd=tmp_path)
    (packages / "borrowed.pth").unlink()
    for path in installed_for(PROJECT["dependencies"]):
        (packages / path.name).symlink_to(path)

    written = files_under(repository / "tasks/hostwise", repository / "backoff/hostwise_backoff")
    assert files_under(packages / "hostwise", packages / "hostwise_backoff") == written
    web = site({"/": page("/a")})
    flags = ("--depth", 1, "--allow-private", "--set", "politeness.delay=0")
    run(home / "bin/hostwise", "crawl", web.url(), *flags, cwd=tmp_path)
    assert [row["outcome"] for row in read_results(tmp_path / "out").values()] == ["fetched"] * 2


def test_every_declared_dependency_is_pinned_to_a_version_that_it_allows():
    lines = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
    pins = dict(line.split("==") for line in lines)
    declared = PROJECT["dependencies"] + [line for extra in PROJECT["optional-dependencies"].values() for line in extra]
    for requirement in map(Requirement, declared):
        if requirement.name != "hostwise":
            assert pins[canonicalize_name(requirement.name)] in requirement.specifier, requirement
