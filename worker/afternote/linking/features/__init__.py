"""The ranker's features: each candidate by itself, and beside the others in its note."""
