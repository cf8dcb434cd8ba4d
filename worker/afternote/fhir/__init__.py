"""FHIR plumbing that intake and delivery share: the client, its login, and the elements that are read."""
