-- Changes rows for a crawl's `keep`, each only if its value and its row are still those that the caller has `seen`.
-- `half` is the new one of a request that waits. `path` is that of a query variant. `expires` is one of
--   ''      `row` only names records that have moved
--   'page'  `row` has lost its earlier copy
--   'all'   the result goes. If a slice needs the request, `row` takes its place, and says that it has expired.
-- `filings` counts the times that rows were moved to files. If it is unchanged, so is every row that is only in a file.
-- Returns a letter for each: G if the request is gone, D if it is otherwise done, and - if not.
-- args: crawl, filings
-- rest: changes(id, seen, seen_row, expires, row, half, path)
-- include: reserve
-- include: ledger
-- include: buckets
if crawl_state(crawl) == 'deleted' then return string.rep('-', #changes) end
local urls, filed = P .. 'urls:' .. crawl, count_rows(crawl)
local is_filed_as_seen = (call('HGET', P .. 'crawl:' .. crawl, 'filings') or '0') == filings

local function needed_of(id)
  local needed
  for _, hook in ipairs(needs) do needed = needed == 'page' and needed or hook(crawl, id) or needed end
  return needed
end

local function forget(change, pointer)
  forget_seen(crawl, change.id)
  call('HDEL', P .. 'headers:' .. crawl, change.id)
  count(crawl, 'n:' .. code_in(pointer), -1)
  local variants, was_queued = P .. 'variants:' .. crawl, string.sub(pointer, 1, 1) == FINISHED
  if was_queued and change.path ~= '' and call('HINCRBY', variants, change.path, -1) <= 0 then
    call('HDEL', variants, change.path)
  end
end

local function apply(change)
  if not is_as_seen(seen_value(crawl, change.id), change.seen) then return '-' end
  local pointer, priority = parse(change.seen)
  local row = read_row(crawl, row_in(pointer), filed)
  if row ~= change.seen_row and (row or not is_filed_as_seen) then return '-' end
  local needed = change.expires ~= '' and needed_of(change.id)
  if needed == 'page' then return '-' end

  local has_row = change.expires ~= 'all' or (needed and not priority)
  if has_row and change.row == change.seen_row then return 'D' end
  if change.expires ~= '' then run_hooks(on_expiry, crawl, change.id) end
  replace_row(crawl, row_in(pointer), filed, has_row and change.row or '')
  if priority then
    call('HSET', urls, change.id, WAITING .. priority .. (has_row and pointer or '') .. change.half)
  elseif not has_row then
    forget(change, pointer)
    return 'G'
  elseif change.expires == 'all' then
    count(crawl, 'n:' .. code_in(pointer), -1)
    count(crawl, 'n:' .. EXPIRED, 1)
    call('HSET', urls, change.id, string.sub(pointer, 1, 1) .. EXPIRED .. row_in(pointer))
  end
  return 'D'
end

local letters = {}
for i, change in ipairs(changes) do letters[i] = apply(change) end
return table.concat(letters)
