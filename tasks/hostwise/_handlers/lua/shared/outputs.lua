-- Which file has what a stage made of each page. outputs:<crawl>:<stage> goes by rows, at two bytes each: a field covers
-- ROWS_IN_A_FIELD of them, and maps the stem of each file to a string with one character for each of its rows.
-- Under GONE are the rows whose page has gone since.
local ROWS_IN_A_FIELD, GONE = 128, 'gone'

-- Each change has an id, and may have `to`, the new stem or '' for none. With `from`, it applies only to that stem.
-- It may have `is_gone` instead. Returns each one's stem before the change, or false.
local function swap_outputs(crawl, stage, changes)
  local key, ids, fields, changed, before = P .. 'outputs:' .. crawl .. ':' .. stage, {}, {}, {}, {}
  for i, change in ipairs(changes) do ids[i] = change.id end
  for i, stored in ipairs(#ids > 0 and read_seen(crawl, ids) or {}) do
    local change, row = changes[i], row_in((parse(stored)))
    before[i] = false
    if row then
      local field, slot = math.floor(row / ROWS_IN_A_FIELD), string.char(row % ROWS_IN_A_FIELD)
      fields[field] = fields[field] or cmsgpack.unpack(call('HGET', key, field) or cmsgpack.pack({}))
      local slots_by_stem = fields[field]
      for stem, slots in pairs(slots_by_stem) do
        local at = string.find(slots, slot, 1, true)
        if at and stem ~= GONE then before[i] = stem end
        if at and (change.to and (change.from or stem) == stem or change.is_gone and stem == GONE) then
          slots_by_stem[stem] = #slots > 1 and string.sub(slots, 1, at - 1) .. string.sub(slots, at + 1) or nil
          changed[field] = true
        end
      end
      local to = change.is_gone and before[i] and GONE or (change.from or before[i]) == before[i] and change.to or ''
      if to ~= '' then slots_by_stem[to], changed[field] = (slots_by_stem[to] or '') .. slot, true end
    end
  end
  for field in pairs(changed) do
    if next(fields[field]) then call('HSET', key, field, cmsgpack.pack(fields[field])) else call('HDEL', key, field) end
  end
  return before
end
