-- What slices do inside the core's scripts. Each adds its functions in a shared/hooks.lua of its own, which follows.
--   on_result(crawl, results)  after their rows are written, or if the crawl is deleted and they get none.
--                              A result has id, code, row and former (its last pointer, or ''). It may also have
--                              stages; news, which is a digest of its page, 'gone', or 'left' for a page that goes
--                              and is no change; and before, a row for the page that it had.
--   on_idle(crawl)             when it runs out of work in this partition
--   on_controls(crawl)         when they have changed
--   needs(crawl, id)           says what of an old result may not expire yet: 'page', 'request', or nil
--   on_expiry(crawl, id)       when a request's page has expired
--   on_write_off(crawl, id)    when a request's place in its queue is lost, and its last result stands
local on_result, on_idle, on_controls, needs, on_expiry, on_write_off = {}, {}, {}, {}, {}, {}

-- A hook sets this when it leaves work for a chore. The script's caller then rings the bell that wakes that chore.
local has_news = false
