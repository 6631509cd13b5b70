-- Returns {the ticket's crawl, its result}, each nil if there is none. A listener is told when the result comes.
-- args: ticket, listener:optional
local key = P .. 'ticket:' .. ticket
local crawl, result = unpack(call('HMGET', key, 'crawl', 'result'))
if listener and crawl and not result then call('HSET', key, 'listener:' .. listener, 1) end
return {crawl, result}
