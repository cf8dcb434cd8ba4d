"""What `afternote serve` runs: the MLLP listener, the subscription hook, the console, the review page and metrics."""
