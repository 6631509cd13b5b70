"""How `hostwise` and `hostwise_backoff` talk to Redis: connections, partitions, its clock, and Lua scripts. Private."""
