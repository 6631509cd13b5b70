-- One command, which works when Redis is out of memory too. `key` has no prefix.
-- args: verb, key
-- rest: words
-- include: reserve
return call(verb, P .. key, unpack(words))
