"""The MLLP listener, by which an interface engine sends HL7 v2."""
