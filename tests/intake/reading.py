from afternote.intake.reader import read_message
from afternote.settings import Settings

SERVER = "https://ehr.example/fhir"


def read(body, *, source=None, fetch=None, fhir_url=None, limits=None, **default_source):
    """Other keywords are settings of every source."""
    settings = Settings(sources={"default": default_source}, fhir_url=fhir_url, **limits or {})
    source = settings.source_name(None) if fetch and source is None else source  # as the hook names it
    return read_message(body, settings, source=source, fetch=fetch)


def one(body, **options):
    (event,) = read(body, **options)
    return event


def retracted(event):
    return [document.value for document in event.retracts]
