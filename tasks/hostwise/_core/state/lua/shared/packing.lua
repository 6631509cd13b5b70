-- Records are MessagePack that Python has written. cmsgpack cannot read their bytes, so none is unpacked whole.

-- Joins up to 15 values that are MessagePack already.
local function packed_array(...)
  return string.char(0x90 + select('#', ...)) .. table.concat({...})
end

-- A record's field by its number, or nil. No field before it may hold bytes.
local function field_of(record, number)
  local EMPTY_ARRAY, ARRAY_16, header = 0x90, 0xdc, string.byte(record)
  if header - EMPTY_ARRAY < number then return nil end
  return (select(number + 1, cmsgpack.unpack_limit(record, number, header == ARRAY_16 and 3 or 1)))
end
