-- What slices do inside the core's scripts. Each adds its functions in a shared/hooks.lua of its own, which follows.
--   on_result(crawl, results)  after their rows are written, or if the crawl is deleted and they get none.
--                              A result has id, code, row and former (its last pointer, or ''). One of a turn also has
--                              stages and digest, which is 'subrequest' for one that is no page.
--   on_idle(crawl)             when it runs out of work in this partition
--   on_controls(crawl)         when they have changed
local on_result, on_idle, on_controls = {}, {}, {}

-- A hook that leaves work for a chore sets this, and the script's caller rings for one.
local has_news = false
