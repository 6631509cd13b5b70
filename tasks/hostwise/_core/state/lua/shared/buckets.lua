-- Writing to the seen set's buckets, which shared/seen.lua explains.
-- include: seen

-- The fullest buckets have about twice this, and so stay below the 128 up to which Redis packs a hash.
local IDS_IN_A_BUCKET = 40

local function add_bucket(crawl)
  local new = count_buckets(crawl)
  bucket_counts[crawl] = new + 1
  if new == 0 then return end
  local old = bucket_key(crawl, new - 2 ^ (select(2, math.frexp(new)) - 1))
  local fields, staying, leaving = call('HGETALL', old), {}, {}
  for i = 1, #fields, 2 do
    local side = bucket_of(fields[i], new + 1) == new and leaving or staying
    side[#side + 1], side[#side + 2] = fields[i], fields[i + 1]
  end
  call('DEL', old)
  if #staying > 0 then call('HSET', old, unpack(staying)) end
  if #leaving > 0 then call('HSET', bucket_key(crawl, new), unpack(leaving)) end
end

local function move_to_buckets(crawl, ids, values)
  if #ids == 0 then return end
  local key = P .. 'seen:' .. crawl
  local total = tonumber(call('HGET', key, 'ids')) or 0
  while total + #ids > count_buckets(crawl) * IDS_IN_A_BUCKET do add_bucket(crawl) end
  local buckets = count_buckets(crawl)
  for i, id in ipairs(ids) do total = total + call('HSET', bucket_key(crawl, bucket_of(id, buckets)), id, values[i]) end
  call('HSET', key, 'ids', total, 'buckets', buckets)
  call('HDEL', P .. 'urls:' .. crawl, unpack(ids))
end

local function forget_seen(crawl, id)
  call('HDEL', P .. 'urls:' .. crawl, id)
  if count_buckets(crawl) > 0 and call('HDEL', bucket_key(crawl, bucket_of(id, count_buckets(crawl))), id) == 1 then
    -- With the last id, every bucket has gone.
    if call('HINCRBY', P .. 'seen:' .. crawl, 'ids', -1) == 0 then
      call('DEL', P .. 'seen:' .. crawl)
      bucket_counts[crawl] = 0
    end
  end
end
