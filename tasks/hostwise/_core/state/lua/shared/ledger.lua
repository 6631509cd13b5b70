-- A crawl's account of its requests in this partition: its counters, and one row for each request.
-- include: rows
local take_stock

local function count(crawl, counter, by)
  local total = call('HINCRBY', P .. 'crawl:' .. crawl, counter, by)
  if counter == 'waiting' and total > 0 then
    call('HSET', P .. 'unfinished', crawl, total)
  elseif (counter == 'waiting' or counter == 'jobs') and by ~= 0 and (total == 0 or total == by) then
    take_stock(crawl)
  end
  return total
end

-- include: hooks
local function run_hooks(hooks, ...)
  for _, hook in ipairs(hooks) do hook(...) end
end

-- Notes whether the crawl has work left here. A refresh is over when nothing waits, unless some of it has expired.
function take_stock(crawl)
  local key = P .. 'crawl:' .. crawl
  local waiting, jobs, expired, follow_ups = unpack(call('HMGET', key, 'waiting', 'jobs', 'n:' .. EXPIRED, 'follow_ups'))
  waiting = tonumber(waiting) or 0
  if waiting + (tonumber(expired) or 0) == 0 then call('HDEL', key, 'refresh') end
  if waiting + (tonumber(jobs) or 0) + (tonumber(follow_ups) or 0) > 0 then
    call('HSET', P .. 'unfinished', crawl, waiting)
  else
    call('HDEL', P .. 'unfinished', crawl)
    run_hooks(on_idle, crawl)
  end
end

-- A request's own headers are secret, and so no part of its row. They are empty if it has none.
local function keep_headers(crawl, id, headers, is_known)
  local KEPT = '='
  if headers == '' then return is_known and call('HDEL', P .. 'headers:' .. crawl, id) end
  if headers ~= KEPT then call('HSET', P .. 'headers:' .. crawl, id, headers) end
end

-- A request keeps its row's number for good, so a crawl that runs for ever does not grow, and readers miss no row.
local function write_rows(crawl, kind, results)
  local log, filed, rows = P .. 'log:' .. crawl, count_rows(crawl)
  local appended, pointers, revised = {}, {}, 0
  for i, result in ipairs(results) do
    local number = row_in(result.former)
    if not number then
      number, appended[#appended + 1] = rows + #appended, result.row
    else
      revised = revised + replace_row(crawl, number, filed, result.row)
    end
    pointers[2 * i - 1], pointers[2 * i] = result.id, kind .. result.code .. number
  end
  if #appended > 0 then
    call('RPUSH', log, unpack(appended))
    count(crawl, 'rows', #appended)
  end
  if #appended + revised > 0 then call('ZINCRBY', P .. 'log_lengths', #appended + revised, crawl) end
  call('HSET', P .. 'urls:' .. crawl, unpack(pointers))
  run_hooks(on_result, crawl, results)
end

local function add_results(crawl, kind, results)
  local by_code = {}
  for _, result in ipairs(results) do by_code[result.code] = (by_code[result.code] or 0) + 1 end
  for code, n in pairs(by_code) do
    count(crawl, 'n:' .. code, n)
    call('HINCRBY', P .. 'totals', 'n:' .. code, n)
  end
  count(crawl, 'results', #results)
  write_rows(crawl, kind, results)
end

local function finish(crawl, results)
  if #results == 0 then return end
  add_results(crawl, FINISHED, results)
  count(crawl, 'waiting', -#results)
end

local function set_aside(crawl, id, code, row)
  add_results(crawl, SET_ASIDE, {{id = id, code = code, row = row, former = ''}})
  take_stock(crawl)
end
