-- Counts a fatal failure of a URL, and quarantines it for `duration` when there are `enough` within the window.
-- With none `enough`, it only quarantines. Returns the failures within the window.
-- args: crawl:optional, id, record, enough:number, window:number, duration:number, most_ranked:number, call_id
-- include: marks
if crawl and call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return 0 end
if enough == 0 then return put_in_quarantine(crawl, id, record, duration) end
return once(call_id, function()
  local key = P .. 'strikes' .. owner_of(crawl) .. ':' .. id
  local strikes = call('RPUSH', key, now)
  while tonumber(call('LINDEX', key, 0)) <= now - window do
    call('LPOP', key)
    strikes = strikes - 1
  end
  call('PEXPIRE', key, window)

  if not crawl then
    call('ZADD', P .. 'failing', strikes, id)
    call('HSET', P .. 'failing_info', id, record)
  end
  if call('ZCARD', P .. 'failing') > most_ranked then
    call('HDEL', P .. 'failing_info', call('ZPOPMIN', P .. 'failing')[1])
  end
  if strikes >= enough then put_in_quarantine(crawl, id, record, duration) end
  return strikes
end)
