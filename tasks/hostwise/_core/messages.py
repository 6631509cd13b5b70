"""The two messages. Queued ones outlive an upgrade, so arguments may be added at the end but never changed."""

FETCH_TASK = "hostwise.fetch"  # host, generation, time due
HANDLE_TASK = "hostwise.handle"  # stage, partition. It only says that there may be work, so it has no generation.
