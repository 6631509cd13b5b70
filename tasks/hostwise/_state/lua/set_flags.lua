-- Sets a crawl's controls in this partition.
-- ARGV: crawl, '1' to create it, then pairs of flag and value ('' clears the flag).
local key = P .. 'crawl:' .. ARGV[1]
if ARGV[2] ~= '1' and call('HEXISTS', key, 'revision') == 0 then return end
for i = 3, #ARGV, 2 do
  local flag, value = ARGV[i], ARGV[i + 1]
  if value == '' then
    call('HDEL', key, flag)
  elseif flag ~= 'revision' or tonumber(value) > (tonumber(call('HGET', key, flag)) or 0) then
    call('HSET', key, flag, value)
  end
end
