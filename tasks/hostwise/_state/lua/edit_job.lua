-- An operator replays or skips a job.  ARGV: crawl, handler, job, 'add' or 'remove'.
-- include: jobs
local crawl, queue = ARGV[1], ARGV[1] .. ':' .. ARGV[2]
if crawl_state(crawl) == 'deleted' then return end
if ARGV[4] == 'add' then return add_job(crawl, ARGV[2], ARGV[3]) end
if call('ZREM', P .. 'jobs:' .. queue, ARGV[3]) == 1 then forget_job(crawl, queue, ARGV[3]) end
