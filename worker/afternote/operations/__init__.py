"""What the command line and the web pages share: operators' and reviewers' actions, checks, alerts and reports."""
