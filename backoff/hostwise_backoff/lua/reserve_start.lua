-- Books a start for a client that holds no lease, if one comes within `patience`, and keeps `gap` free after it.
-- Returns {'granted', wait before starting} or {'refused', wait before asking again}.
-- args: call_id, host, gap:number, patience:number, queue_up:flag
-- include: gate
return once(call_id, function()
  local key = P .. 'gate:' .. host
  local blocked_until, next_start, queue_ends = unpack(call('HMGET', key, 'blocked_until', 'next_start', 'queue_ends'))
  blocked_until = tonumber(blocked_until) or 0
  local start = math.max(now, blocked_until, tonumber(next_start) or 0)

  if start - now <= patience then
    if gap > 0 then
      call('HSET', key, 'client_slot', start)
      set_next_start(host, start + gap, '')
    end
    return {'granted', start - now}
  end
  -- No places are given out during a block: it may be lifted, and they would outlast it.
  if queue_up and blocked_until <= now then
    start = math.max(start, tonumber(queue_ends) or 0)
    call('HSET', key, 'queue_ends', start + gap)
    keep_until(key, start + gap)
  end
  return {'refused', start - now}
end)
