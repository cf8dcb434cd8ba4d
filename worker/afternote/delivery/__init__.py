"""Writing a plan to a destination, with a journal that makes every write safe to repeat."""
