"""All that Afternote keeps in Redis. No other package sends Redis a command."""
