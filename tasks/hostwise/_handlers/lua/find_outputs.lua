-- Returns the stem of each request's file, or nil.
-- args: crawl, stage
-- rest: requests(id)
-- include: jobs
return swap_outputs(crawl, stage, requests)
