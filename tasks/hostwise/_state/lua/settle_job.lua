-- Ends a claim: the job is done, or waits again.
-- ARGV: claim, token, wait (-1 if done), retry state ('' to leave it).
-- include: jobs
if call('HGET', P .. 'claim_tokens', ARGV[1]) ~= ARGV[2] then return end
local queue, job, crawl = end_claim(ARGV[1])
if not queue then return end
if ARGV[3] == '-1' then return forget_job(crawl, queue, job) end
if ARGV[4] ~= '' then call('HSET', P .. 'job_retries:' .. queue, job, ARGV[4]) end
return_job(queue, job, now + ARGV[3])
