"""What a site says of a URL before it is requested: in robots.txt, and in TDMRep's file."""

import json

from hostwise._model.preferences import Answers, Preferences
from hostwise._preferences import vocabularies
from hostwise._preferences.places import Place
from hostwise._web.robots import PathTable, Robots
from hostwise._web.site_file import SiteFile

_PLACES_IN_ROBOTS = {"content-signal": Place.SIGNAL_IN_ROBOTS, "content-usage": Place.USAGE_IN_ROBOTS}
_NO_RULES = PathTable[Answers | None]([])


def in_robots(robots: Robots, target: str) -> Preferences:
    return {
        _PLACES_IN_ROBOTS[key]: answers
        for key, table in robots.usage.items()
        if (answers := vocabularies.of_expressions(table.get(target) or ()))
    }


def _parse_tdmrep(body: bytes, token: str) -> PathTable[Answers | None]:
    """The first rule that matches a path counts."""
    try:
        listed = json.loads(body)
    except (ValueError, RecursionError):
        return _NO_RULES
    rows = [
        (location.encode(errors="replace").decode(), vocabularies.of_reservation([rule.get("tdm-reservation")]))
        for rule in (listed if isinstance(listed, list) else [listed])  # sites leave out the brackets of one rule
        if isinstance(rule, dict) and isinstance(location := rule.get("location"), str) and location[:1] in ("/", "*")
    ]
    return PathTable(rows) if rows else _NO_RULES


TDMREP_JSON = SiteFile("/.well-known/tdmrep.json", _parse_tdmrep, _NO_RULES)
