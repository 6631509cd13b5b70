-- Logs what a person now sees at a URL, where its own commit cannot tell: after redirects, or in a browser.
-- `landing` names the request whose page that is, unless it is the URL's own.
-- Returns {'same', 'changed', or 'changed from before'; the last landing, if that is another}.
-- args: crawl, id, news, row, was:optional, before, landing
-- include: ledger
local history, landings = tonumber((select(5, controls_of(crawl)))), P .. 'landings:' .. crawl
if not history then return {'same'} end
local last_landing = call('HGET', landings, id)
if landing == '' then call('HDEL', landings, id) else call('HSET', landings, id, landing) end
local took_before = note_change(crawl, {id = id, news = news, row = row, before = before}, was, history)
local finding = took_before and 'changed from before' or took_before == false and 'changed' or 'same'
return {finding, last_landing ~= landing and last_landing or nil}
