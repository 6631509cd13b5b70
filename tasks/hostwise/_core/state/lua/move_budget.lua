-- Moves places in a crawl's budget from one request to another. Either may be empty. Returns how many are now free.
-- args: crawl
-- rest: moves(from, from_host, had_place:flag, to, to_host, has_place:flag)
-- include: reserve
-- include: budget
local before = pages
for _, move in ipairs(moves) do
  if move.from == '' or has_place(move.from, move.had_place) then
    if move.from ~= '' then change_place(move.from, move.from_host, -1) end
    if move.to ~= '' and not has_place(move.to, move.has_place) then change_place(move.to, move.to_host, 1) end
  end
end
save_budget()
return before - pages
