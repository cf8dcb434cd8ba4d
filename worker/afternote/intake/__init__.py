"""Reads HL7 v2, FHIR and their attachments into `NoteEvent`s. Raw messages go no further than this package."""
