-- ARGV: host.  Returns {the gate's fields, backlog, 1 if leased, site records}.
-- include: gate
local host = ARGV[1]
return {
  gate_fields(host), call('ZSCORE', P .. 'backlog', host), call('HEXISTS', P .. 'host:' .. host, 'lease'),
  call('HGETALL', P .. 'site:' .. host),
}
