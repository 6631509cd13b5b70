"""What a site has said about the use of a page, as it is stored."""

from typing import Literal, get_args

Purpose = Literal["search", "ai-input", "ai-train"]
PURPOSES: tuple[Purpose, ...] = get_args(Purpose)

YES, NO, SILENT = "y", "n", "-"

Answers = str  # one of those letters for each purpose, in the order of `PURPOSES`
Preferences = dict[int, Answers]  # by the number of the place where they were said


def usage_of(preferences: Preferences) -> dict[str, bool]:
    """Whether each purpose that was spoken of is allowed. Where places disagree, the no wins."""
    columns = zip(PURPOSES, zip(*preferences.values(), strict=False), strict=False)
    return {purpose: NO not in said for purpose, said in columns if YES in said or NO in said}
