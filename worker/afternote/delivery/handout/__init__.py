"""The handout that a patient reads: `model` composes it, and `render` gives it as PDF, HTML or plain text."""
