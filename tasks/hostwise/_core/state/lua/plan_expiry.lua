-- A crawl's `keep` has changed, so each store looks at it at once. Runs on the deployment's keys.
-- args: crawl, has_keep:flag
if has_keep then call('ZADD', P .. 'keeping', 0, crawl) else call('ZREM', P .. 'keeping', crawl) end
for _, store in ipairs(call('SMEMBERS', P .. 'stores')) do
  local due = P .. 'expiry_due:' .. store
  if call('EXISTS', due) == 0 then call('SREM', P .. 'stores', store) else call('ZADD', due, 0, crawl) end
end
