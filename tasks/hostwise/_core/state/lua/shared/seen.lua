-- A crawl's seen set. A request's value is one of
--   a pointer  FINISHED or SET_ASIDE, the outcome's code, and the number of the request's row
--   WAITING, the priority, the pointer if it has had a result, and the first half of its next row
--   OVERFLOWED, the priority, the pointer if it has had a result, a dot, and the number of the file with that half
-- A request that was set aside never got past admission, so a later offer is judged afresh.
--
-- Scripts write values to urls:<crawl>. When a request's row or entry moves to a file, its value moves to a bucket, which
-- is a hash so small that Redis packs it, at a third of the cost. A value in urls:<crawl> hides the one in a bucket.
-- include: crawl
local WAITING, OVERFLOWED, FINISHED, SET_ASIDE = 'W', 'O', 'F', 'S'
local EXPIRED = 'E'  -- the outcome's code

-- Returns a value's pointer, or ''. If it waits, also its priority and where its half of a row starts.
local function parse(stored)
  local priority, pointer, start = string.match(stored or '', '^[WO](%-?%d+)([A-Z0-9]*)()')
  return pointer or stored or '', priority, start
end

local function is_waiting(stored)
  local kind = stored and string.sub(stored, 1, 1)
  return kind == WAITING or kind == OVERFLOWED
end

local function overflow_file_in(stored)
  return string.match(stored or '', '^O[^.]*%.(%d+)')
end

-- To an overflowed request's value, Python has appended the half from its file.
local function is_as_seen(stored, seen)
  return stored == seen or stored == string.match(seen, '^O[^.]*%.%d+')
end

local function code_in(pointer)
  return string.sub(pointer, 2, 2)
end

local function row_in(pointer)
  return tonumber(string.sub(pointer, 3))
end

local bucket_counts = {}
local function count_buckets(crawl)
  bucket_counts[crawl] = bucket_counts[crawl] or tonumber(call('HGET', P .. 'seen:' .. crawl, 'buckets')) or 0
  return bucket_counts[crawl]
end

local function bucket_key(crawl, number)
  return string.format('%sseen:%s:%d', P, crawl, number)
end

-- Linear hashing: there can be any number of buckets, and one more takes half the ids of one other.
local function bucket_of(id, buckets)
  local range = 2 ^ select(2, math.frexp(buckets))
  local number = struct.unpack('>I4', id) % range
  return number < buckets and number or number - range / 2
end

local function read_seen(crawl, ids)
  local values = call('HMGET', P .. 'urls:' .. crawl, unpack(ids))
  for i, stored in ipairs(values) do
    if not stored and count_buckets(crawl) > 0 then
      values[i] = call('HGET', bucket_key(crawl, bucket_of(ids[i], count_buckets(crawl))), ids[i])
    end
  end
  return values
end

local function seen_value(crawl, id)
  return read_seen(crawl, {id})[1]
end
