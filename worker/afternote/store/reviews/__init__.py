"""The review queue: links that wait for a clinician, their decisions, and the record of who saw and did what."""
