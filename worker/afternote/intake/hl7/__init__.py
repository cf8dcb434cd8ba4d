"""Reading HL7 v2 messages into note events."""
