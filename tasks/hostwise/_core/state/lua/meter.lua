-- Adds a worker's latest pages to a crawl's meter. Beyond `window` and `fewest` pages, older ones fade.
-- meter:<crawl>  {pages, when the first ended, when the last did}, in seconds; expires
-- args: crawl, pages:number, first:number, last:number, window:number, fewest:number, lifetime_ms
if call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return end
local key = P .. 'meter:' .. crawl
local stored = call('GET', key)
if stored then
  local old = cmsgpack.unpack(stored)
  pages, first, last = pages + old[1], math.min(first, old[2]), math.max(last, old[3])
end
local kept = math.max(window / (last - first), fewest / pages)
if kept < 1 then pages, first = 1 + (pages - 1) * kept, last - (last - first) * kept end
call('SET', key, cmsgpack.pack({pages, first, last}), 'PX', lifetime_ms)
