"""A user's handler, for workers to import."""

from pathlib import Path


def note(page, options):
    if page.url.endswith("/bad"):
        raise ValueError("a bad page")
    with Path(options["file"]).open("a") as file:
        file.write(f"{page.url} {page.text}\n")


def noting_in(folder):
    """The settings that run `note`."""
    return {
        "handlers": {"note": f"{__name__}:note"},
        "options": {"note": {"file": folder / "notes"}},
        "policy": {"note": {"continue_on_failure": True}},
    }


def notes_in(folder):
    """The text of each page that the handler was given, by URL."""
    (notes := folder / "notes").touch()
    return dict(line.split(" ", 1) for line in notes.read_text().splitlines())
