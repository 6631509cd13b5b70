-- Returns {dead record, exhausted until, quarantine record, quarantined until, recent failures}.
-- A crawl's own quarantine comes before the fleet's.
-- args: crawl:optional, id
-- include: marks
local owner = marked_until('quarantine' .. owner_of(crawl), id) and owner_of(crawl) or ''
local is_quarantined = marked_until('quarantine' .. owner, id)
return {
  call('HGET', P .. 'dead', id),
  marked_until('exhausted', id) and call('ZSCORE', P .. 'exhausted', id),
  is_quarantined and call('HGET', P .. 'quarantine_info' .. owner, id),
  is_quarantined and call('ZSCORE', P .. 'quarantine' .. owner, id),
  math.max(call('LLEN', P .. 'strikes:' .. id), call('LLEN', P .. 'strikes' .. owner_of(crawl) .. ':' .. id)),
}
