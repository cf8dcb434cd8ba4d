"""Getting the text out of attached documents."""
