"""The FHIR Subscription hook, and the search that follows a notification with no payload."""
