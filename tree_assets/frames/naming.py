"""What a column's name says about it. A name is only a hint: the values must agree with it."""

import re

# SUBJECTS are the people whom a table is usually about. AGENTS usually only appear in it, as a patient's doctor does.
SUBJECTS = (
    "customer client user patient person employee member student subject account contact buyer player passenger "
    "guest respondent participant applicant holder recipient individual child pupil household family donor borrower "
    "subscriber visitor resident voter candidate claimant tenant worker cust pat pt subj usubj emp hh fam"
)
BIRTH = "birth birthdate birthday born dob geboren geburtsdatum geburtstag naissance nacimiento"
AGENTS = (
    "owner author seller driver manager agent doctor teacher physician nurse surgeon provider rep salesperson cashier "
    "reviewer assignee reporter sender receiver operator technician therapist interviewer supervisor staff by"
)
PEOPLE = f"{SUBJECTS} {AGENTS}"
THINGS = (
    "product item sku article store shop branch plan category type status position job title role department dept "
    "region country state city county district location site currency campaign channel brand model course class "
    "warehouse species plot team supplier vendor merchant isbn ean upc barcode station school sch dist "
    "hospital clinic center centre village town fip fips community cluster"
)
TIMES = "year yr time timestamp date day days week month quarter period hour minute trend wave season t"
MEASURES = (
    f"{TIMES} age rank step x score count total since per amount price cost size distance dose weight height "
    "temperature temp level rate percent revenue minutes"
)
CODES = (
    "status state type kind role level priority severity mode stage phase flag flags category class format layout "
    "locale language currency timezone unit period frequency action event verb provider backend method scope visibility"
)
NAME_PARTS = "first last middle given family full maiden nick"
_CREDENTIALS = "ssn iban passport password username login imei vin mrn"
_WORDS_IN_ID = r".*(aid|oid|uid|grid|acid|valid|lipid|humid|solid|covid|hybrid|rapid)|[bmlk]id"


def words_of(name: str) -> list[str]:
    """The lower-case words of a name: `customerID`, `Customer Id` and `customer_id2` all give customer, id."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)]


def has_word(name: str, words: str) -> bool:
    """Whether the name holds one of `words`, which are separated by spaces. `childid` holds child."""
    parts = words_of(name)
    return not {*parts, *(re.sub(r"(?<=..)(id|no|nr|num)$", "", word) for word in parts)}.isdisjoint(words.split())


def ends_with(name: str, words: str) -> bool:
    """Whether the last word of the name is one of `words`."""
    return not set(words_of(name)[-1:]).isdisjoint(words.split())


def names_a_date(name: str) -> bool:
    """Whether a column is named like a date: `birth_date` and `created_on` are, and `paid_to_date` and `add_on` not."""
    words = " ".join(words_of(name))
    is_event = re.search(r"(ed|paid|sent|due|born|seen|sold|made|built|start|end|expire)s? (at|on)$", words)
    return bool(is_event) or (has_word(name, "date datetime dob") and not re.search(r"\bto date\b", words))


def names_a_key(name: str) -> bool:
    """Whether a column is plainly named as a key, such as `order_id`."""
    return ends_with(name, "id key pk rownames uid uuid guid") or words_of(name) == ["unnamed"]


def hints_at_a_key(name: str) -> bool:
    """Whether a column may be named as a key, such as `childid`, `patient_no`, `subject` or `login`."""
    words = words_of(name)
    if not words or has_word(name, MEASURES):
        return False
    is_run_together = re.fullmatch(r".+id|id(no|nr|num|code)", words[-1]) and not re.fullmatch(_WORDS_IN_ID, words[-1])
    is_numbered = re.fullmatch(rf"(.* )?({PEOPLE.replace(' ', '|')}|card) ?(no|nr|num|number|code)", " ".join(words))
    has_key_word = words[0] == "id" or words == ["subject"] or ends_with(name, _CREDENTIALS)
    return bool(has_key_word or is_run_together or is_numbered)


def names_a_person(name: str) -> bool:
    """Whether a key's name says that it identifies the person whom a row is about. A bare `id` does."""
    is_bare = re.fullmatch(r"[psu]?id(no|nr|num|code)?|uuid|guid", "".join(words_of(name)))
    return has_word(name, f"{SUBJECTS} ssn passport username login mrn") or bool(is_bare)
