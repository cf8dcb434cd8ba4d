"""What the command line and the console share: actions, checks, alerts and submitting files."""
