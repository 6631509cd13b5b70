-- include: ledger

-- Brings the indexes in line with a crawl's controls.
local function controls_changed(crawl)
  local hold
  for _, field in ipairs(call('HKEYS', P .. 'crawl:' .. crawl)) do
    if string.find(field, '^halted') then hold = 'halted' elseif field == 'paused' then hold = hold or 'paused' end
  end
  if hold then call('HSET', P .. 'held', crawl, hold) else call('HDEL', P .. 'held', crawl) end
  run_hooks(on_controls, crawl)
end
