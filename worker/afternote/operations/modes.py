"""One sentence on what becomes of links under the present settings, for `status` and the console."""

from collections import defaultdict

from afternote.settings import Settings
from afternote.settings.intake import DEFAULT_SOURCE


def where_links_go(settings: Settings) -> str:
    by_mode = defaultdict(list)
    for name in sorted(map(str.lower, settings.sources)) or [DEFAULT_SOURCE]:
        source = settings.source(name)
        by_mode["excluded" if source.excluded else source.mode].append(name)
    if not by_mode.keys() & {"live", "review"}:
        return f"Every source is {' or '.join(_WORDS[mode] for mode in by_mode)}, so no link is written."
    others = "".join(f"; {_WORDS[mode]}: {', '.join(names)}" for mode, names in by_mode.items() if mode != "live")
    return f"Links go to {_DESTINATIONS[settings.destination]}{others}."


_DESTINATIONS = {"hl7": "the HL7 receiver", "fhir": "the FHIR server", "outbox": "the outbox"}
_WORDS = {"shadow": "in shadow", "review": "under review", "excluded": "excluded"}
