"""What happens to a URL: intake and admission, then a turn's visit (robots, request, links, store), then handlers."""
