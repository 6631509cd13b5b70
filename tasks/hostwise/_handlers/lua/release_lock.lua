-- args: lock, token
if call('GET', P .. lock) == token then call('DEL', P .. lock) end
