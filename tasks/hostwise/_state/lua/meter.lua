-- Adds a worker's latest pages to a crawl's meter.
-- meter:<crawl>  {pages, when the first was answered, when the last was}. Older pages fade, and the rate stays.
-- ARGV: crawl, pages, first, last, the window, the fewest pages that it holds, the meter's lifetime.
local crawl, window, fewest = ARGV[1], tonumber(ARGV[5]), tonumber(ARGV[6])
if call('EXISTS', P .. 'crawl:' .. crawl) == 0 then return end
local key = P .. 'meter:' .. crawl
local pages, first, last = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])
local stored = call('GET', key)
if stored then
  local old = cmsgpack.unpack(stored)
  pages, first, last = pages + old[1], math.min(first, old[2]), math.max(last, old[3])
end
local kept = math.max(window / (last - first), fewest / pages)
if kept < 1 then pages, first = 1 + (pages - 1) * kept, last - (last - first) * kept end
call('SET', key, cmsgpack.pack({pages, first, last}), 'PX', ARGV[7])
