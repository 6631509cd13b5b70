-- Replaces a finished request's row with one of the same outcome, and gives it to `stages`.
-- Returns 0 if the request waits again, or its row is no longer the one that the caller has `seen`.
-- args: crawl, id, seen, row, stages
-- include: ledger
local pointer = seen_value(crawl, id)
if crawl_state(crawl) == 'deleted' or not pointer or is_waiting(pointer) then return 0 end
if (read_row(crawl, row_in(pointer), count_rows(crawl)) or seen) ~= seen then return 0 end
write_rows(crawl, FINISHED, {{id = id, code = code_in(pointer), row = row, former = pointer, stages = stages}})
return 1
