-- Gives a known URL a new entry, if it is still as the caller read it. A finished one keeps its `verdict`, and goes to
-- `stages` again. Returns 0 if it has changed meanwhile.
-- relabelled:<crawl>  set of the waiting URLs that a turn may have in hand with their old entry
-- args: crawl, host, id, expected, entry, verdict:optional, stages
-- include: jobs
local urls = P .. 'urls:' .. crawl
if crawl_state(crawl) == 'deleted' then return 1 end
if call('HGET', urls, id) ~= expected then return 0 end
if not verdict then
  call('HSET', urls, id, WAITING .. entry)
  if call('HGET', P .. 'host:' .. host, 'lease') then call('SADD', P .. 'relabelled:' .. crawl, id) end
  return 1
end

local code, old_position = string.sub(expected, 2, 2), string.sub(expected, 3)
local result = {id = id, code = code, entry = entry, verdict = verdict}
log_results(crawl, FINISHED, {result})
count(crawl, 'superseded', 1)
count(crawl, 'n:' .. code, -1)
call('HINCRBY', P .. 'totals', 'n:' .. code, -1)
for stage in string.gmatch(stages, '[^,]+') do
  add_job(crawl, stage, result.position)
  remove_waiting_job(crawl, stage, old_position)
end
return 1
