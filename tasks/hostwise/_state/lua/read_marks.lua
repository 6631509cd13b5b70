-- Returns {dead record, exhausted until, quarantine record, quarantined until, recent failures}.
-- args: id
-- include: marks
local is_quarantined = marked_until('quarantine', id)
return {
  call('HGET', P .. 'dead', id),
  marked_until('exhausted', id) and call('ZSCORE', P .. 'exhausted', id),
  is_quarantined and call('HGET', P .. 'quarantine_info', id),
  is_quarantined and call('ZSCORE', P .. 'quarantine', id),
  call('LLEN', P .. 'strikes:' .. id),
}
