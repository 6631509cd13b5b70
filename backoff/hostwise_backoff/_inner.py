"""All that `hostwise` may use of this package, which CI checks. The two ship together, so this is no public API."""

from hostwise_backoff._client_pacing import Booking, ClientPacing
from hostwise_backoff._curve import Block, Curve
from hostwise_backoff._database import FORMAT_KEY, FORMAT_VERSION, Database, PartitionMismatch, StateError
from hostwise_backoff._gate import Gate, Gates, decode_block, decode_gate, milliseconds
from hostwise_backoff._host_control import HostControl
from hostwise_backoff._host_names import host_name
from hostwise_backoff._pace import Pace, Pacer
from hostwise_backoff._redis import CONNECT_ERRORS, REDIS_ERRORS, connect, greeting_of, is_cluster_node
from hostwise_backoff._redis_urls import Sentinels, escape_password, hide_password, sentinels_in, tls_options
from hostwise_backoff._refusals import HostBlocked, HostNotDue
from hostwise_backoff._rules import HostPatterns, HostRule, HostRules, RuleSet, is_glob
from hostwise_backoff._scripts import Argument, Call, Script, load_script, new_call_id
from hostwise_backoff._shared import Response, SharedHosts, TaskRun, running_task
from hostwise_backoff._signals import THROTTLE_STATUSES, Answer, Signal, throttle_signal

__all__ = [
    "CONNECT_ERRORS",
    "FORMAT_KEY",
    "FORMAT_VERSION",
    "REDIS_ERRORS",
    "THROTTLE_STATUSES",
    "Answer",
    "Argument",
    "Block",
    "Booking",
    "Call",
    "ClientPacing",
    "Curve",
    "Database",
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
    "PartitionMismatch",
    "Response",
    "RuleSet",
    "Script",
    "Sentinels",
    "SharedHosts",
    "Signal",
    "StateError",
    "TaskRun",
    "connect",
    "decode_block",
    "decode_gate",
    "escape_password",
    "greeting_of",
    "hide_password",
    "host_name",
    "is_cluster_node",
    "is_glob",
    "load_script",
    "milliseconds",
    "new_call_id",
    "running_task",
    "sentinels_in",
    "throttle_signal",
    "tls_options",
]
