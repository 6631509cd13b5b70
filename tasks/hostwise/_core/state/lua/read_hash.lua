-- A script, so that it can share a round trip with others. `key` has no prefix.
-- args: key
return call('HGETALL', P .. key)
