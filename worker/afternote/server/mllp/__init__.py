"""The MLLP listener, to which an interface engine sends HL7 v2."""
