"""All that `hostwise` may use of this package, which CI checks. The two ship together, so this is no public API."""

from hostwise_backoff._client_pacing import Booking, ClientPacing
from hostwise_backoff._curve import Block, Curve
from hostwise_backoff._gate import Gate, Gates, decode_block, decode_gate
from hostwise_backoff._host_control import HostControl
from hostwise_backoff._host_names import host_name
from hostwise_backoff._pace import Pace, Pacer
from hostwise_backoff._refusals import HostBlocked, HostNotDue
from hostwise_backoff._rules import HostPatterns, HostRule, HostRules, RuleSet, is_glob
from hostwise_backoff._scripts import LUA_FOLDER
from hostwise_backoff._shared import Response, SharedHosts, TaskRun, running_task
from hostwise_backoff._signals import THROTTLE_STATUSES, Answer, Signal, throttle_signal

__all__ = [
    "LUA_FOLDER",
    "THROTTLE_STATUSES",
    "Answer",
    "Block",
    "Booking",
    "ClientPacing",
    "Curve",
    "Gate",
    "Gates",
    "HostBlocked",
    "HostControl",
    "HostNotDue",
    "HostPatterns",
    "HostRule",
    "HostRules",
    "Pace",
    "Pacer",
    "Response",
    "RuleSet",
    "SharedHosts",
    "Signal",
    "TaskRun",
    "decode_block",
    "decode_gate",
    "host_name",
    "is_glob",
    "running_task",
    "throttle_signal",
]
