"""Notes with held links, so that `demo --serve` has a review queue to try. Every person in them is made up."""

from datetime import UTC, datetime

from afternote.store.queues.inbox import Message

OWN_SIGNER = "4021"  # the demo's user

_OWN, _COLLEAGUE = f"{OWN_SIGNER}^Example^Dana", "4187^Specimen^Lee"
_NOTES = (  # the signer, the patient's name, age and sex, and the assessment
    (_OWN, "Placeholder^Maria", 58, "F", "Biopsy confirms invasive breast cancer, discussed with her today."),
    (_OWN, "Testperson^James", 44, "M", "Major depression, worse since the winter. Start sertraline 50 mg daily."),
    (_OWN, "Mockup^Aisha", 15, "F", "Asthma, poorly controlled, with night cough twice a week."),
    (_OWN, "Standin^Robert", 61, "M", "Alcohol use disorder, drinking daily. Hypertension, start lisinopril 10 mg."),
    (_COLLEAGUE, "Fictive^Chen", 33, "M", "HIV infection, newly diagnosed on screening."),
    (_COLLEAGUE, "Imaginary^Rosa", 79, "F", "Alzheimer disease, newly diagnosed. Start donepezil 5 mg at night."),
    (_COLLEAGUE, "Notional^Priya", 24, "F", "Chlamydia infection, treated today."),
    (_COLLEAGUE, "Pretend^Tom", 16, "M", "Ankle sprain from soccer. Acne, start benzoyl peroxide."),
)
_MESSAGE = (
    "MSH|^~\\&|EHR|GENERAL|AFTERNOTE|GENERAL|{time}||MDM^T02^MDM_T02|MSG-{number}|P|2.5.1\r"
    "EVN|T02|{time}\r"
    "PID|1||MRN-{number}^^^GENERAL&2.999.1&ISO^MR||{name}||{born}0101|{sex}\r"
    "PV1|1|O|||||||||||||||||V-{number}\r"
    "TXA|1|PN|TX|{time}|{signer}||||{signer}|||DOC-{number}|||||AU|U|AV|||{signer}\r"
    "OBX|1|TX|NOTE^Note text^L||Assessment:||||||F\r"
    "OBX|2|TX|NOTE^Note text^L||{text}||||||F\r"
)


def held_notes() -> list[Message]:
    now = datetime.now(UTC)
    time = f"{now:%Y%m%d%H%M%S%z}"
    texts = (
        _MESSAGE.format(time=time, number=number, signer=signer, name=name, born=now.year - age, sex=sex, text=text)
        for number, (signer, name, age, sex, text) in enumerate(_NOTES, 7001)
    )
    return [Message(text.encode()) for text in texts]
