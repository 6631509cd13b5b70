-- Returns {for each request its row, or the row's number if only a file has it, or nil; the segments of those files}.
-- args: crawl
-- rest: ids
-- include: rows
local filed, found, segments, is_listed = count_rows(crawl), {}, {}, {}
for i, stored in ipairs(read_seen(crawl, ids)) do
  local number = row_in((parse(stored)))
  found[i] = number and (read_row(crawl, number, filed) or number) or false
  local segment = found[i] == number and segment_with(crawl, number)
  if segment and not is_listed[segment] then segments[#segments + 1], is_listed[segment] = segment, true end
end
return {found, segments}
