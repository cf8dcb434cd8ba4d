"""HL7 v2 plumbing that intake and the listener share: splitting fields, MLLP frames and acknowledgements."""
