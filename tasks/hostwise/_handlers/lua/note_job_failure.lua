-- Remembers how many of a stage's jobs had got through when a page began to fail.
-- job_failed:<stage>:<id>  that number; it goes when the page gets through, or expires
-- args: stage, id, successes:number, is_final:flag, window:number
-- Returns 1 if others have got through since. A final failure uses that evidence up.
local key = P .. 'job_failed:' .. stage .. ':' .. id
local before = tonumber(call('GET', key))
if is_final or not before then call('SET', key, successes, 'PX', window) end
return before and successes > before and 1 or 0
