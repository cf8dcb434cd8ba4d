"""The ledger: what each document's chart should show, and what was last written there."""
