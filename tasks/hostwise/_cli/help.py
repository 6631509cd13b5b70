"""Help in plain text, with commands and flags grouped by job."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

JOBS = {
    "Crawl": ("crawl", "enqueue", "demo"),
    "Watch for changes": ("watch", "changes", "unwatch"),
    "Read what came of it": ("status", "export", "cat", "why", "failures"),
    "Steer a crawl": ("pause", "resume", "cancel", "retry", "replay", "reprocess", "compact", "delete"),
    "Hosts and failed URLs": ("hosts", "set-host", "robots", "block", "unblock", "incidents", "dead", "quarantine"),
    "Run a fleet": ("serve", "worker", "flower", "doctor", "identity", "send"),
}


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Under each flag's `rich_help_panel`, which typer itself heeds only when it draws boxes."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, TyperArgument):  # typer would add its Python type
                sections["Arguments"] += [(str(parameter.metavar), parameter.help)] if parameter.help else []
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or "Options", []).append(record)
        _write(formatter, sections)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, self.epilog)


class Root(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        summaries = {name: command.get_short_help_str(200) for name, command in self.commands.items()}
        _write(formatter, {job: [(name, summaries[name]) for name in names] for job, names in JOBS.items()})

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        _write_examples(formatter, self.epilog)


def _write(formatter: Any, sections: dict[str, list[tuple[str, str]]]) -> None:
    for heading, rows in sections.items():
        if rows:
            with formatter.section(heading):
                formatter.write_dl(rows)


def _write_examples(formatter: Any, examples: str | None) -> None:
    """Never wrapped, so that they can be copied."""
    lines = (examples or "").splitlines()
    with formatter.section("Examples" if len(lines) > 1 else "Example"):
        formatter.write("".join(f"  hostwise {line}\n" for line in lines))
