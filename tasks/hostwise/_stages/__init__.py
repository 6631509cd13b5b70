"""What happens to a URL: intake and admission; in a turn, its visit and then its record and links; then handlers."""
