-- Ends up to `limit` of a host's waiting URLs, in every crawl. Returns how many.
-- args: host, token, code, verdict, limit:number
-- include: drain
return holds_lease(host, token) and drain(host, nil, code, verdict, limit) or 0
