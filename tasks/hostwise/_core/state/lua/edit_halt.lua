-- Keeps the record of a stage's halt from before its flags are set until after they are cleared.
-- Runs on the deployment's keys.
-- halts:<crawl>    hash, stage to the failure that halted it
-- resumes:<crawl>  hash, stage to when it was last resumed, and lifting:<stage> while that is under way
-- The steps are 'halt', which returns 0 if the stage was resumed after `began_at`; 'lift', which returns now;
-- and 'lifted'.
-- args: crawl, stage, step, failure:optional, began_at:number
local halts, resumes, lifting = P .. 'halts:' .. crawl, P .. 'resumes:' .. crawl, 'lifting:' .. stage
if step == 'lift' then
  call('HSET', resumes, stage, now, lifting, 1)
  return now
end
if step == 'halt' and began_at <= (tonumber(call('HGET', resumes, stage)) or 0) then return 0 end
if call('HDEL', resumes, lifting) == 1 then call('HDEL', halts, stage) end
if step == 'halt' then call('HSETNX', halts, stage, failure) end
return 1
