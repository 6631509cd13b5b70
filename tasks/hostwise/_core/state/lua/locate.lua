-- Finds a waiting URL in its lane. Returns {not-before time or nil, URLs ahead of it or nil}.
-- args: host, lane, id
-- include: lanes
return {call('ZSCORE', later_key(lane, host), id), call('LPOS', ready_key(lane, host), id, 'MAXLEN', 100000)}
