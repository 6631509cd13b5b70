-- Makes sure that a file's blocks of one lane are in that lane. Returns how many ids that put back.
-- args: lane, host, file
-- rest: blocks(offset:number, length:number, size:number)
-- include: repair
local crawl, ready, is_there, restored = crawl_of(lane), ready_key(lane, host), {}, 0
if crawl_state(crawl) == 'deleted' or call('HEXISTS', P .. 'overflow:' .. crawl, file) == 0 then return 0 end
for _, item in ipairs(call('LRANGE', ready, 0, -1)) do
  local own_file, offset = parse_block(item)
  if own_file == file then is_there[tonumber(offset)] = true end
end
for _, block in ipairs(blocks) do
  if not is_there[block.offset] then
    call('RPUSH', ready, block_of(file, block.offset, block.length, block.size))
    restored = restored + block.size
  end
end
activate(lane, host)
reinstate(crawl, host)
return restored
