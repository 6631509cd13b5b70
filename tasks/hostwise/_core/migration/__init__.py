"""All that is known of earlier formats."""
