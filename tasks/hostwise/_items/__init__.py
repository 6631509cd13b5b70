"""The records that handlers make of pages, kept in files beside the WARC files."""
