"""Running document frequencies, and the refresh that recounts and publishes them."""
