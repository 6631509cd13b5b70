-- Where a crawl's rows are. The newest are in log:<crawl>, and those before them in files. A filed row that has changed
-- since is in revised:<crawl>.
-- include: seen

-- Returns how many rows are in files, and how many there are.
local function count_rows(crawl)
  local rows = tonumber(call('HGET', P .. 'crawl:' .. crawl, 'rows')) or 0
  return rows - call('LLEN', P .. 'log:' .. crawl), rows
end

-- Returns false if only a file has the row.
local function read_row(crawl, number, filed)
  if number < filed then return call('HGET', P .. 'revised:' .. crawl, number) end
  return call('LINDEX', P .. 'log:' .. crawl, number - filed)
end

-- Returns 1 if a filed row has had no revised one so far.
local function replace_row(crawl, number, filed, row)
  if number < filed then return call('HSET', P .. 'revised:' .. crawl, number, row) end
  call('LSET', P .. 'log:' .. crawl, number - filed, row)
  return 0
end

local function segment_with(crawl, number)
  return call('ZRANGE', P .. 'segments:' .. crawl, number, '-inf', 'BYSCORE', 'REV', 'LIMIT', 0, 1)[1]
end
