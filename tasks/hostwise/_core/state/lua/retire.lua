-- Ends a finished request that no longer belongs to its crawl, if its row is still the one that the caller has `seen`.
-- With a `row` it is set aside, so that a later offer is judged afresh. Without one it is forgotten. Returns 1 if so.
-- One that `stays` in the crawl only gets that row.
-- args: crawl, id, seen, row:optional, code, news, before, stays:flag
-- include: ledger
-- include: buckets
local pointer, filed = seen_value(crawl, id), count_rows(crawl)
if crawl_state(crawl) == 'deleted' or not pointer or is_waiting(pointer) then return 0 end
if (read_row(crawl, row_in(pointer), filed) or seen) ~= seen then return 0 end
count(crawl, 'n:' .. code_in(pointer), -1)
if row then
  local kind = stays and FINISHED or SET_ASIDE
  add_results(crawl, kind, {{id = id, code = code, row = row, former = pointer, news = news, before = before}})
else
  replace_row(crawl, row_in(pointer), filed, '')
  forget_seen(crawl, id)
  call('HDEL', P .. 'headers:' .. crawl, id)
end
return 1
