"""Web Bot Auth: every request is signed, so that a site can tell this bot from one that borrows its name."""
