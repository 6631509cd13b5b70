-- Sets a crawl's controls in this partition, or clears those that have no value. The revision only rises.
-- args: crawl, may_create:flag
-- rest: flags(name, value:optional)
-- include: reserve
-- include: controls
local key = P .. 'crawl:' .. crawl
if not may_create and call('HEXISTS', key, 'revision') == 0 then return end
for _, flag in ipairs(flags) do
  if not flag.value then
    call('HDEL', key, flag.name)
  elseif flag.name ~= 'revision' or tonumber(flag.value) > (tonumber(call('HGET', key, 'revision')) or 0) then
    call('HSET', key, flag.name, flag.value)
  end
end
controls_changed(crawl)
