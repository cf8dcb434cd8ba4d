"""Reading FHIR resources into note events."""
