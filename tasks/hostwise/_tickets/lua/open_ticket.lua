-- Runs on the deployment's keys, as all scripts on tickets do.
-- ticket:<id>  hash, expires: crawl, result (the pair [entry, verdict]), and listener:<name> for each that waits
-- args: ticket, crawl, lifetime:number
local key = P .. 'ticket:' .. ticket
if call('HSETNX', key, 'crawl', crawl) == 1 then call('PEXPIRE', key, lifetime) end
