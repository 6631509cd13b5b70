-- Returns {the gate's fields, backlog, its lease, when it is due, the end of its wait in a group's line, site records}.
-- args: host
-- include: gate
local lease, eta, in_line_until, lined_up_at =
  unpack(call('HMGET', P .. 'host:' .. host, 'lease', 'eta', 'in_line_until', 'lined_up_at'))
return {
  gate_fields(host), call('ZSCORE', P .. 'backlog', host), lease,
  call('ZSCORE', P .. 'due', host) or eta or call('ZSCORE', P .. 'runnable', host) and (lined_up_at or now), in_line_until, call('HGETALL', P .. 'site:' .. host),
}
