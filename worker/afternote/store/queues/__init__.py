"""The queues: the inbox, documents due for delivery, and the outbox."""
