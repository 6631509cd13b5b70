-- Tops up the wake-ups that are on their way to a stage.
-- args: stage, wanted:number, patience:number
-- Returns the generations of those to send.
local wakeups, generations = P .. 'nudges:' .. stage, {}
call('ZREMRANGEBYSCORE', wakeups, '-inf', now)
for i = 1, wanted - call('ZCARD', wakeups) do
  generations[i] = call('HINCRBY', P .. 'totals', 'generation', 1)
  call('ZADD', wakeups, now + patience, generations[i])
end
return generations
