"""What the ledger knows beyond one note: a patient's visits, discharges, merges and death."""
