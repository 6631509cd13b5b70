-- Goes through some buckets, from `first` on, for the requests of an overflow file that is lost. One that has had a
-- result keeps that, and the others are forgotten. Returns {how many it found, the next bucket or nil}.
-- args: crawl, file, first:number
-- include: reserve
-- include: ledger
-- include: buckets
if crawl_state(crawl) == 'deleted' then return {0} end
local found, following = 0, math.min(first + 200, count_buckets(crawl))
for number = first, following - 1 do
  local fields = call('HGETALL', bucket_key(crawl, number))
  for i = 1, #fields, 2 do
    local id, former = fields[i], parse(fields[i + 1])
    if overflow_file_in(fields[i + 1]) == file and call('HEXISTS', P .. 'urls:' .. crawl, id) == 0 then
      found = found + 1
      if former == '' then
        forget_seen(crawl, id)
        call('HDEL', P .. 'headers:' .. crawl, id)
      else
        call('HSET', bucket_key(crawl, number), id, former)
        count(crawl, 'n:' .. code_in(former), 1)
        run_hooks(on_write_off, crawl, id)
      end
    end
  end
end
count(crawl, 'waiting', -found)
if following < count_buckets(crawl) then return {found, following} end
call('HDEL', P .. 'overflow:' .. crawl, file, 'blocks ' .. file)
return {found}
