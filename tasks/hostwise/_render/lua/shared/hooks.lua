table.insert(on_expiry, function(crawl, id) call('HDEL', P .. 'renderings:' .. crawl, id) end)
