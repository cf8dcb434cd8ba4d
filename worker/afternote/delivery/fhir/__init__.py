"""The FHIR destinations: a server that we write to, and the outbox of Bundles for someone else to apply."""
