-- Notes that a request which may have an effect is about to be written, or takes that back. Its commit clears the note.
-- Returns 'lease lost', 'deleted' or 'noted'.
-- sent:<crawl> is a set of ids. If a turn finds its request there, an earlier turn died while sending it.
-- args: host, token, crawl, id, is_sending:flag
if call('HGET', P .. 'host:' .. host, 'lease') ~= token then return 'lease lost' end
if call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return 'deleted' end
call(is_sending and 'SADD' or 'SREM', P .. 'sent:' .. crawl, id)
return 'noted'
