-- args: host
-- include: gate
return gate_fields(host)
