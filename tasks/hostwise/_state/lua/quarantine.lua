-- args: id, record, duration:number
-- include: marks
put_in_quarantine(id, record, duration)
