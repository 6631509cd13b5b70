-- Starts every script. KEYS[1] is a partition's key prefix, whose hash tag keeps all derived keys in one cluster slot.
-- Times are milliseconds on Redis's clock.
local P, call = KEYS[1], redis.call
local clock = call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
