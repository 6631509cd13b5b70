-- Replaces the runs of ids that read_tails.lua gave with blocks of a new file. A run that has changed since is left alone.
-- `blocks` has an offset, a length and a size for each. Returns how many ids have overflowed.
-- overflow:<crawl>  hash: last, the newest file's number; by number, each file's record; and by `blocks <number>`, how
--                   many of its blocks are still in lanes
-- args: crawl, record, call_id
-- rest: runs(lane, host, first_id, size:number, digest, blocks)
-- include: reserve
-- include: tails
-- include: buckets
local files = P .. 'overflow:' .. crawl

local function push_all(key, items)
  for from = 1, #items, 1000 do call('RPUSH', key, unpack(items, from, math.min(from + 999, #items))) end
end

-- Returns how many blocks it has put in the lane.
local function spill(run, file)
  local ready = ready_key(run.lane, run.host)
  local first = call('LPOS', ready, run.first_id, 'RANK', -1)
  if not first then return 0 end
  local ids = call('LRANGE', ready, first, first + run.size - 1)
  local values, digest = read_run(run.lane, run.host, ids)
  if digest ~= run.digest then return 0 end

  local blocks, behind, moved, notes = {}, call('LRANGE', ready, first + run.size, -1), {}, {}
  for offset, length, size in string.gmatch(run.blocks, '(%d+) (%d+) (%d+)') do
    blocks[#blocks + 1] = block_of(file, offset, length, size)
  end
  if first == 0 then call('DEL', ready) else call('LTRIM', ready, 0, first - 1) end
  push_all(ready, blocks)
  push_all(ready, behind)
  for i, stored in ipairs(values) do
    local former, priority = parse(stored)
    if priority then moved[#moved + 1], notes[#notes + 1] = ids[i], OVERFLOWED .. priority .. former .. '.' .. file end
  end
  move_to_buckets(crawl, moved, notes)
  local tail = run.lane .. ':' .. run.host
  if tonumber(call('ZINCRBY', P .. 'tails', -run.size, tail)) <= 0 then call('ZREM', P .. 'tails', tail) end
  return #blocks
end

return once(call_id, function()
  call('DEL', P .. 'spilling:' .. crawl)
  if crawl_state(crawl) == 'deleted' then return 0 end
  local file, blocks, ids = tostring(call('HINCRBY', files, 'last', 1)), 0, 0
  for _, run in ipairs(runs) do
    local added = spill(run, file)
    blocks, ids = blocks + added, ids + (added > 0 and run.size or 0)
  end
  if blocks > 0 then call('HSET', files, file, record, 'blocks ' .. file, blocks) end
  call('HINCRBY', P .. 'crawl:' .. crawl, 'in_blocks', ids - blocks)
  return ids
end)
