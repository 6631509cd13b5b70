"""The values that the other packages pass around: requests, decisions, stored records and reports."""
