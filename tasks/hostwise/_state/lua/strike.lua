-- Counts a fatal failure of a URL, and quarantines the URL when there are enough.
-- ARGV: id, record, failures that quarantine, window, duration of a quarantine, most URLs ranked.
-- Returns the failures within the window.
-- include: marks
local id, window = ARGV[1], tonumber(ARGV[4])
local key = P .. 'strikes:' .. id
local strikes = call('RPUSH', key, now)
while tonumber(call('LINDEX', key, 0)) <= now - window do
  call('LPOP', key)
  strikes = strikes - 1
end
call('PEXPIRE', key, window)

call('ZADD', P .. 'failing', strikes, id)
call('HSET', P .. 'failing_info', id, ARGV[2])
if call('ZCARD', P .. 'failing') > tonumber(ARGV[6]) then
  call('HDEL', P .. 'failing_info', call('ZPOPMIN', P .. 'failing')[1])
end
if strikes >= tonumber(ARGV[3]) then put_in_quarantine(id, ARGV[2], ARGV[5]) end
return strikes
