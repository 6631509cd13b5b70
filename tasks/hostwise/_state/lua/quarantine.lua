-- ARGV: id, record, duration.
-- include: marks
put_in_quarantine(ARGV[1], ARGV[2], ARGV[3])
