"""What each standard's words mean for the three purposes. Pure. None stands for words that say nothing."""

import re
from collections.abc import Iterable
from functools import lru_cache

from hostwise._model.preferences import NO, PURPOSES, SILENT, YES, Answers
from hostwise._web.robots_header import directives_for

# Neither TDMRep nor noai is about search.
_NO_AI, _AI_ALLOWED = SILENT + NO + NO, SILENT + YES + YES

_LONGEST_EXPRESSION = 1024
_ANSWERS = {"y": YES, "yes": YES, "n": NO, "no": NO}
# The labels of Content Signals, of the IETF's vocabulary, and of that vocabulary's earlier drafts.
_LABELS = {
    "search": ("search",),
    "ai-input": ("ai-input", "ai-use"),
    "ai-train": ("ai-train", "train-ai", "train-genai"),
}
_EVERY_PURPOSE = "all"
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_MEMBER = re.compile(r"([\w.*-]++)(?:\s*+=\s*+(\w*+))?")
_NOAI = re.compile(r"(?<![\w-])no(?:image)?ai(?![\w-])", re.IGNORECASE)


def of_header(value: str) -> Answers | None:
    return of_expressions((value[:_LONGEST_EXPRESSION],))


@lru_cache(maxsize=256)
def of_expressions(expressions: tuple[str, ...]) -> Answers | None:
    """For Content-Signal and Content-Usage, such as `search=yes, ai-train=no`. Sites mix their spellings up."""
    said: dict[str, list[str]] = {purpose: [] for purpose in PURPOSES}
    for expression in expressions:
        # As in any structured field, the last of a repeated label counts.
        members = {label: _ANSWERS.get(word) for label, word in _MEMBER.findall(_QUOTED.sub('""', expression.lower()))}
        for purpose, labels in _LABELS.items():
            own = list(filter(None, map(members.get, labels)))
            said[purpose] += own or [members.get(_EVERY_PURPOSE) or SILENT]
    answers = "".join(NO if NO in some else YES if YES in some else SILENT for some in said.values())
    return answers if answers.strip(SILENT) else None


def of_reservation(values: Iterable[object]) -> Answers | None:
    """For TDMRep's `tdm-reservation`."""
    words = {str(value).strip() for value in values}
    return _NO_AI if "1" in words else _AI_ALLOWED if "0" in words else None


def of_directives(directives: str) -> Answers | None:
    """For the content of a robots meta tag."""
    return _NO_AI if _NOAI.search(directives) else None


def of_robots_header(header: str, token: str) -> Answers | None:
    """For X-Robots-Tag."""
    return of_directives(",".join(directives_for(header, token)))
