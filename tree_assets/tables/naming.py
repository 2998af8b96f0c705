"""What a column's name says about it. A name is only a hint: the values must agree with it."""

import re

# The people whom a table is usually about, and those who usually only appear in it.
SUBJECTS = (
    "customer client user patient person employee member student subject account contact buyer player passenger "
    "guest respondent participant applicant holder recipient individual child pupil household family donor borrower "
    "subscriber visitor resident voter candidate claimant tenant worker cust pat pt subj usubj emp hh fam"
)
AGENTS = (
    "owner author seller driver manager agent doctor teacher physician nurse surgeon provider rep salesperson cashier "
    "reviewer assignee reporter sender receiver operator technician therapist interviewer supervisor staff by"
)
PEOPLE = f"{SUBJECTS} {AGENTS}"
THINGS = (
    "product item sku article store shop branch plan category type status position job title role department dept "
    "region country state city county district location site currency campaign channel brand model course class "
    "warehouse species plot team supplier vendor merchant"
)
TIMES = "year yr time timestamp date day days week month quarter period hour minute trend wave season t"
MEASURES = (
    f"{TIMES} age rank step x score count total since per amount price cost size distance dose weight height "
    "temperature temp level rate percent revenue minutes"
)
_CREDENTIALS = "ssn iban passport password username login uuid guid imei vin mrn"
_NUMBERED = "no nr num number code"
_WORDS_IN_ID = r".*(aid|oid|uid|[^a-z]bid|^bid|^mid|^lid|^kid|grid|acid|valid|lipid|humid|solid|covid|hybrid|rapid)"


def words_of(name: str) -> list[str]:
    """The lower-case words of a name: `customerID`, `Customer Id` and `customer_id2` all give customer, id."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+", name)]


def has_word(name: str, words: str) -> bool:
    """Whether the name holds one of `words`, which are separated by spaces. `childid` holds child."""
    own = words_of(name)
    return not {*own, *(re.sub(r"(?<=..)(id|no|nr|num)$", "", word) for word in own)}.isdisjoint(words.split())


def ends_with(name: str, words: str) -> bool:
    """Whether the last word of the name is one of `words`."""
    return not set(words_of(name)[-1:]).isdisjoint(words.split())


def names_a_key(name: str) -> bool:
    """Whether a column is named like a key, such as `order_id`, `childid` or `patient_no`."""
    first, last = (words_of(name) or [""])[0], (words_of(name) or [""])[-1]
    if ends_with(name, "id key pk rownames uid") or words_of(name) == ["unnamed"]:
        return True
    if has_word(name, MEASURES):
        return False
    is_run_together = re.fullmatch(r".+id|id(no|nr|num|code)", last) and not re.fullmatch(_WORDS_IN_ID, last)
    is_numbered = has_word(name, f"{PEOPLE} card") and re.search(f"({_NUMBERED.replace(' ', '|')})$", last)
    return bool(first == "id" or ends_with(name, _CREDENTIALS) or is_run_together or is_numbered)


def names_a_person(name: str) -> bool:
    """Whether a key's name says that it identifies the person whom a row is about. A bare `id` does."""
    is_bare = re.fullmatch(r"[psu]?id(no|nr|num|code)?|uuid|guid", "".join(words_of(name)))
    return has_word(name, f"{SUBJECTS} ssn passport username login mrn") or bool(is_bare)
