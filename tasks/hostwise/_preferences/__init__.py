"""What sites say about the use of their pages: recorded in every result, and obeyed by a crawl with a purpose."""
