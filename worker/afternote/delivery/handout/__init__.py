"""The handout that a patient reads."""
