"""An index of wildcard patterns, so that a URL meets only the few that could match it.

A pattern is literal pieces with `*` between them. Patterns that start with the same pieces share a branch. Taking each
piece at its leftmost place is never worse than a later place, so nothing backtracks and a branch is visited once at
most. Branches are built on their first visit: most of a large file is never needed.
"""

from collections.abc import Iterable, Iterator

_Rule = tuple[str, int, int]  # the pattern, where its next piece starts, and its rank


class RuleTree:
    """Patterns with positive ranks, and with no `**` or final `*`. A final `$` ends the text, which holds no `$`."""

    __slots__ = ("_lengths", "_starts")

    def __init__(self, patterns: Iterable[tuple[str, int]]) -> None:
        self._starts = _by_next_piece((pattern, 0, rank) for pattern, rank in patterns)
        self._lengths = sorted(set(map(len, self._starts)))

    def best_rank(self, text: str) -> int:
        """The highest rank among the patterns that match from the start of `text`, or 0."""
        text += "$"
        visits = []
        for length in self._lengths:
            if length > len(text):
                break
            if branch := self._starts.get(text[:length]):
                visits.append((branch, length))
        best = 0
        while visits:
            branch, position = visits.pop()
            best = max(best, branch.rank)
            if branch.best_below > best:
                visits.extend(branch.matches(text, position))
        return best


class _Branch:
    __slots__ = ("_index", "best_below", "rank", "rules")

    def __init__(self) -> None:
        self.rank = 0  # of the best pattern that ends here
        self.best_below = 0
        self.rules: list[_Rule] = []
        self._index: tuple[dict[str, _Branch], dict[str, set[int]]] | None = None

    def matches(self, text: str, position: int) -> Iterator[tuple["_Branch", int]]:
        """The branches whose piece occurs from `position` on, each with the end of its first occurrence."""
        children, lengths_by_initial = self._index or self._build_index()
        if len(children) <= 4 * (len(text) - position):
            for piece, child in children.items():
                if (start := text.find(piece, position)) >= 0:
                    yield child, start + len(piece)
            return
        # With more pieces than places, look up what is at each place.
        seen = set()
        for start in range(position, len(text)):
            for length in lengths_by_initial.get(text[start], ()):
                piece = text[start : start + length]
                if piece in children and piece not in seen:
                    seen.add(piece)
                    yield children[piece], start + len(piece)

    def _build_index(self) -> tuple[dict[str, "_Branch"], dict[str, set[int]]]:
        children = _by_next_piece(self.rules)
        lengths_by_initial: dict[str, set[int]] = {}
        for piece in children:
            lengths_by_initial.setdefault(piece[0], set()).add(len(piece))
        self._index = children, lengths_by_initial
        return self._index


def _by_next_piece(rules: Iterable[_Rule]) -> dict[str, _Branch]:
    branches: dict[str, _Branch] = {}
    for pattern, start, rank in rules:
        star = pattern.find("*", start)
        piece = pattern[start:] if star < 0 else pattern[start:star]
        branch = branches.get(piece) or branches.setdefault(piece, _Branch())
        if star < 0:
            branch.rank = max(branch.rank, rank)
        else:
            branch.rules.append((pattern, star + 1, rank))
            branch.best_below = max(branch.best_below, rank)
    return branches
