"""What a patient is shown: which links go out, which are held for a clinician, and which notes are excluded."""
