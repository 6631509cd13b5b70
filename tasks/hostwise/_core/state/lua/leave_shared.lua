-- Takes a crawl off the list of those that share a WARC file. Returns 1 if others are left.
-- The last one stays listed until its caller has deleted the file.
-- args: crawl, file
local others = string.gsub(call('HGET', P .. 'shared_warcs', file) or '', crawl .. ' ', '')
if others == '' then return 0 end
call('HSET', P .. 'shared_warcs', file, others)
return 1
