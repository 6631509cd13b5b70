"""The places where a site can state a preference."""

from enum import IntEnum


class Place(IntEnum):
    """The numbers are stored."""

    SIGNAL_IN_ROBOTS = 0
    USAGE_IN_ROBOTS = 1
    TDM_FILE = 2
    SIGNAL_HEADER = 3
    USAGE_HEADER = 4
    TDM_HEADER = 5
    ROBOTS_HEADER = 6
    TDM_META = 7
    ROBOTS_META = 8


SITE_FILES = (Place.SIGNAL_IN_ROBOTS, Place.USAGE_IN_ROBOTS, Place.TDM_FILE)

WORDING: dict[int, str] = {
    Place.SIGNAL_IN_ROBOTS: "Content-Signal in robots.txt",
    Place.USAGE_IN_ROBOTS: "Content-Usage in robots.txt",
    Place.TDM_FILE: "tdm-reservation in tdmrep.json",
    Place.SIGNAL_HEADER: "the Content-Signal header",
    Place.USAGE_HEADER: "the Content-Usage header",
    Place.TDM_HEADER: "the tdm-reservation header",
    Place.ROBOTS_HEADER: "noai or noimageai in the X-Robots-Tag header",
    Place.TDM_META: "the tdm-reservation meta tag",
    Place.ROBOTS_META: "noai or noimageai in the robots meta tag",
}
