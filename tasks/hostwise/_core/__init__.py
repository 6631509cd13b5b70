"""Requests, admission, queues, the schedule, the turn and results. It imports no slice."""
