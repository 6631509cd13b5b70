-- Notes a page that has killed or hung a process. If many do, and nothing gets through, the pages are not the cause.
-- job_deaths:<stage>:<successes>  set of the ids noted while the count of jobs that got through stood there; expires
-- job_excused:<stage>:<id>        the page died among many; expires
-- args: stage, id, successes, many:number, memory:number
-- Returns 1 if the page is excused.
local deaths, excused = P .. 'job_deaths:' .. stage .. ':' .. successes, P .. 'job_excused:' .. stage .. ':' .. id
call('SADD', deaths, id)
call('PEXPIRE', deaths, memory)
if call('SCARD', deaths) >= many then call('SET', excused, 1, 'PX', memory) end
return call('EXISTS', excused)
