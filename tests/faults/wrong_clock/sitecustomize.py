"""On PYTHONPATH, moves `time.time` by CLOCK_ERROR seconds. The monotonic clock stays, as on a real machine."""

import os
import time

_error, _true_time_ns = int(os.environ["CLOCK_ERROR"]), time.time_ns
time.time_ns = lambda: _true_time_ns() + _error * 10**9
time.time = lambda: time.time_ns() / 1e9
