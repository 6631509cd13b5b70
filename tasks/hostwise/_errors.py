"""Errors whose message is written for the user. The CLI prints them as one line."""


class HostwiseError(Exception):
    """Something failed, and the message names the cause."""


class UsageError(HostwiseError, ValueError):
    """An argument, a setting or an input file is wrong."""


class StorageError(HostwiseError):
    """A WARC file or a results file cannot be written or read."""


class DataLost(StorageError):
    """The store can be reached, but what was asked for is missing from it or damaged."""


class Expired(DataLost):
    """What was asked for is no longer kept."""


class StageHalted(HostwiseError):
    """A stage failed under a policy that does not continue. `Crawl.resume` goes on."""
