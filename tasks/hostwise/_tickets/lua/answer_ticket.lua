-- Gives a ticket its result, unless it has one, tells those who listen, and posts its callbacks.
-- args: ticket, crawl, result, lifetime:number
-- rest: callbacks(address, item)
-- include: reserve
-- include: callbacks
local key = P .. 'ticket:' .. ticket
if call('HSETNX', key, 'result', result) == 0 then return end
call('HSET', key, 'crawl', crawl)
call('PEXPIRE', key, lifetime)
for _, field in ipairs(call('HKEYS', key)) do
  local listener = string.match(field, '^listener:(.*)')
  if listener then
    call('XADD', P .. 'inbox:' .. listener, 'MAXLEN', '~', 10000, '*', 'ticket', ticket)
    call('EXPIRE', P .. 'inbox:' .. listener, 60)
  end
end
for _, callback in ipairs(callbacks) do post_callback(callback.address, callback.item) end
