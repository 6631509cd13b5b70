-- For scripts that stop work or make room. When Redis is out of memory it refuses only a script's first write, and
-- never a deletion.
call('DEL', P)
