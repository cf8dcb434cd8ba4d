"""The HL7 v2 destination: handouts as MDM messages over MLLP."""
