-- Returns 1 if the job waits or runs.
-- args: queue, job
return call('ZSCORE', P .. 'jobs:' .. queue, job) and 1 or call('HEXISTS', P .. 'claim_tokens', queue .. ':' .. job)
