"""A synthetic graph of any size, with planted rules."""

import numpy as np
from docdata import parse_docdata

from ..declaration import Declaration
from ..errors import require_counts, require_numbers
from ..graph.splitting import hold_out
from .factories import EAVDataset
from .triples import distinct_triples

_FIRST_NAMES = ["Ada", "Ben", "Chen", "Dara", "Eli", "Femi", "Gita", "Hugo", "Ines", "Jun", "Kofi", "Lena", "Mina"]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_LANGUAGES = ["Arabic", "Dutch", "French", "German", "Greek", "Hindi", "Italian", "Korean", "Polish", "Swahili"]
_PROFESSIONS = {
    "aviation": "pilot",
    "banking": "accountant",
    "construction": "builder",
    "education": "teacher",
    "farming": "farmer",
    "health": "nurse",
    "media": "journalist",
    "software": "programmer",
}
_HOBBIES = [
    "baking",
    "chess",
    "climbing",
    "cycling",
    "dancing",
    "fishing",
    "gardening",
    "painting",
    "rowing",
    "singing",
]
_EYE_COLOURS = ["amber", "blue", "brown", "green"]
LINKS = ("child_of", "lives_in", "located_in", "married_to", "works_for")
ATTRIBUTES = (
    "birthplace",
    "eye_colour",
    "hobby",
    "industry",
    "language",
    "mother_tongue",
    "official_language",
    "profession",
)
_RELATIONS = LINKS + ATTRIBUTES
#: A family is a couple and up to three children.
_COUPLE = 2
_MAX_FAMILY = 5
_PEOPLE_PER_CITY = 60
_MIN_CITIES = 3
_EMPLOYERS_PER_CITY = 4
_SHARE_WITH_SECOND_HOBBY = 0.3
#: Fewer people would leave hardly a fact to hold out.
_MIN_PEOPLE = 10
#: It shifts each syllable by the next, so that names which follow each other look unlike.
_SCRAMBLE = 11


def _word(number: int) -> str:
    """Spell a number as a made-up name of two or more syllables, a different one for each number."""
    number = number + len(_SYLLABLES)
    syllables = []
    while number:
        number, digit = divmod(number, len(_SYLLABLES))
        syllables.append(_SYLLABLES[(digit + _SCRAMBLE * number) % len(_SYLLABLES)])
    return "".join(syllables).capitalize()


class _World:
    """Plays the rules out. Things are arrays of ids, and a person's id is their place among the people.

    The order of the draws fixes the graph that a seed gives.
    """

    def __init__(self, num_people: int, noise: float, seed: int) -> None:
        self.labels: list[str] = []
        self.facts: list[np.ndarray] = []
        self._noise = noise
        self._random = np.random.default_rng(seed)

        sizes = self._random.integers(_COUPLE, _MAX_FAMILY + 1, num_people)
        #: For each person: their family, its first member, and their own place in it.
        self._family = np.repeat(np.arange(num_people), sizes)[:num_people]
        self._eldest = (np.cumsum(sizes) - sizes)[self._family]
        self._place = np.arange(num_people) - self._eldest
        self._num_families = int(self._family[-1]) + 1

        num_cities = max(_MIN_CITIES, num_people // _PEOPLE_PER_CITY)
        self._people = self._add(self._names())
        self._children = self._people[self._place >= _COUPLE]
        self._cities = self._add([f"{_word(number)}ville" for number in range(num_cities)])
        self._employers = self._add([f"{_word(number)} Ltd" for number in range(_EMPLOYERS_PER_CITY * num_cities)])
        self._languages = self._add(_LANGUAGES)
        self._hobbies = self._add(_HOBBIES)
        self._eye_colours = self._add(_EYE_COLOURS)
        self._industries = self._add(list(_PROFESSIONS))
        self._professions = self._add(list(_PROFESSIONS.values()))

    def _names(self) -> list[str]:
        surnames = [_word(number) for number in range(self._num_families)]
        firsts = (_MAX_FAMILY * self._family + self._place) % len(_FIRST_NAMES)
        pairs = zip(firsts.tolist(), self._family.tolist(), strict=True)
        return [f"{_FIRST_NAMES[first]} {surnames[family]}" for first, family in pairs]

    def _add(self, labels: list[str]) -> np.ndarray:
        """Add things, and return their ids."""
        start = len(self.labels)
        self.labels += labels
        return np.arange(start, len(self.labels))

    def _state(self, heads: np.ndarray, relation: str, tails: np.ndarray) -> None:
        relations = np.full(len(heads), _RELATIONS.index(relation))
        self.facts.append(np.stack([heads, relations, tails], axis=1))

    def _noisy(self, planted: np.ndarray, choices: np.ndarray) -> np.ndarray:
        is_replaced = self._random.random(len(planted)) < self._noise
        return np.where(is_replaced, self._random.choice(choices, len(planted)), planted)

    def _by_family(self, choices: np.ndarray) -> np.ndarray:
        """Draw one of the choices for each person, which their family shares but for the noise."""
        of_families = self._random.choice(choices, self._num_families)
        return self._noisy(of_families[self._family], choices)

    def _found_families(self) -> None:
        spouses = self._people[self._place == 1]
        self._state(spouses, "married_to", self._eldest[spouses])
        self._state(self._eldest[spouses], "married_to", spouses)
        for parent in range(_COUPLE):
            self._state(self._children, "child_of", self._eldest[self._children] + parent)

    def _employ(self, homes: np.ndarray, industries: np.ndarray) -> None:
        """Give each person a job, given their city and each employer's industry."""
        first_in_city = _EMPLOYERS_PER_CITY * (homes - self._cities[0])
        local = self._employers[first_in_city + self._random.integers(_EMPLOYERS_PER_CITY, size=len(homes))]
        employers = self._noisy(local, self._employers)
        self._state(self._people, "works_for", employers)
        own_industries = industries[employers - self._employers[0]]
        usual = self._professions[own_industries - self._industries[0]]
        self._state(self._people, "profession", self._noisy(usual, self._professions))

    def _teach_languages(self, homes: np.ndarray, official: np.ndarray) -> None:
        """Give each person their languages, given their city and each city's official language."""
        mother_tongues = self._by_family(self._languages)
        self._state(self._people, "mother_tongue", mother_tongues)
        self._state(self._people, "language", mother_tongues)
        local = official[homes - self._cities[0]]
        self._state(self._people, "language", self._noisy(local, self._languages))

    def _give_hobbies(self) -> None:
        self._state(self._people, "hobby", self._by_family(self._hobbies))
        keen = self._people[self._random.random(len(self._people)) < _SHARE_WITH_SECOND_HOBBY]
        self._state(keen, "hobby", self._random.choice(self._hobbies, len(keen)))

    def play(self) -> np.ndarray:
        """Return all facts, as distinct ``(n, 3)`` ids."""
        official = self._random.choice(self._languages, len(self._cities))
        self._state(self._cities, "official_language", official)
        self._state(self._employers, "located_in", self._cities.repeat(_EMPLOYERS_PER_CITY))
        industries = self._random.choice(self._industries, len(self._employers))
        self._state(self._employers, "industry", industries)
        self._found_families()
        homes = self._by_family(self._cities)
        self._state(self._people, "lives_in", homes)
        self._employ(homes, industries)
        self._teach_languages(homes, official)
        homes_of_parents = homes[self._eldest[self._children]]
        self._state(self._children, "birthplace", self._noisy(homes_of_parents, self._cities))
        self._give_hobbies()
        self._state(self._people, "eye_colour", self._random.choice(self._eye_colours, len(self._people)))
        return distinct_triples(np.concatenate(self.facts))


@parse_docdata
class People(EAVDataset):
    """Synthetic families, cities and employers.

    Families live in one city, and share a mother tongue and a hobby. People work for an employer in their city, in
    the profession of its industry. They speak their mother tongue and their city's official language. Children are
    born in their parents' city, so a city is both an entity and a value. Eye colours and second hobbies follow no
    rule. A tenth of the facts each go to validation and testing.

    >>> people = eav.People(50, seed=1)
    >>> "married_to" in people.relation_to_id
    True

    ---
    name: People (synthetic)
    statistics:
        entities: 2205
        relations: 13
        training: 16315
        testing: 2039
        validation: 2039
        triples: 20393
    """

    def __init__(
        self, num_people: int = 2000, noise: float = 0.1, seed: int = 0, create_inverse_triples: bool = False
    ) -> None:
        """Generate the graph.

        :param num_people: at least 10. There are about ten facts a person.
        :param noise: the chance that a fact's tail is drawn at random in place of the one that its rule gives.
        :param seed: fixes the facts and their split.
        :param create_inverse_triples: whether PyKEEN trains on the inverse of each relation too.
        """
        require_counts(_MIN_PEOPLE, num_people=num_people)
        require_numbers(below=1, noise=noise)
        world = _World(num_people, noise, seed)
        triples = world.play()
        tenth = len(triples) // 10
        parts = hold_out(triples, [tenth, tenth], seed)
        super().__init__(world.labels, _RELATIONS, parts, Declaration.of_names(ATTRIBUTES), create_inverse_triples)
