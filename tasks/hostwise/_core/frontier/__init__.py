"""What gets into a crawl: intake, admission, scope, discovery, redirects, and queueing again."""
