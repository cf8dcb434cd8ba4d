"""Code tables that HL7 v2, FHIR and C-CDA share, each mapped to the one word that `notes` uses."""

from afternote.notes import PatientClass, Sex

_CLASS_CODES: dict[PatientClass, str] = {  # HL7 table 0004, FHIR's ActEncounterCode, and both spelt out
    "inpatient": "I B IP IMP ACUTE NONAC INPATIENT",
    "observation": "OBS OBSENC OBSERVATION",
    "emergency": "E ED ER EMER EMERGENCY",
    "outpatient": "O R OP AMB SS VR HH FLD OUTPATIENT AMBULATORY RECURRING",
    "preadmission": "P PRENC PREADMIT",
}
PATIENT_CLASSES = {code: name for name, codes in _CLASS_CODES.items() for code in codes.split()}

SEXES: dict[str, Sex] = {"F": "female", "FEMALE": "female", "M": "male", "MALE": "male"}

# HL7 table 0270, and LOINC's discharge summaries: the general one, and those of a physician or a hospital.
DISCHARGE_SUMMARIES = frozenset({"DS", "18842-5", "11490-0", "28655-9", "34105-7", "34106-5"})

# PV1-36 by the UB-04 codes that US senders use, FHIR's discharge-disposition, and both spelt out.
DIED = frozenset({"20", "40", "41", "42", "EXP", "EXPIRED", "DECEASED", "DIED"})

_SYSTEM_NAMES = {  # HL7 table 0396, OIDs, and the ends of FHIR's URLs
    "icd10": "i10 i10c icd10 icd10cm icd10ca icd10am 2.16.840.1.113883.6.90 2.16.840.1.113883.6.3",
    "icd9": "i9 i9c i9cdx icd9 icd9cm 2.16.840.1.113883.6.103",
    "snomed": "sct snm snomed snomedct 2.16.840.1.113883.6.96",
    "rxnorm": "rxnorm rxn 2.16.840.1.113883.6.88",
}
_SYSTEMS = {name: system for system, names in _SYSTEM_NAMES.items() for name in names.split()}


def code_system(as_sent: str) -> str:
    name = as_sent.lower().removeprefix("urn:oid:").rpartition("/")[2].replace("-", "").replace(" ", "")
    return _SYSTEMS.get(name, as_sent)
