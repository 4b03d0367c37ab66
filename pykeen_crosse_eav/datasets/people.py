"""A synthetic graph of any size, with planted rules."""

import numpy as np
from docdata import parse_docdata

from ..declaration import Declaration
from ..errors import require_counts, require_numbers
from ..graph.splitting import hold_out
from .factories import EAVDataset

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


def _word(number: int) -> str:
    """Spell a number as a made-up name of two or more syllables, a different one for each number."""
    number = number + len(_SYLLABLES)
    syllables = []
    while number:
        number, digit = divmod(number, len(_SYLLABLES))
        syllables.append(_SYLLABLES[(digit + 11 * number) % len(_SYLLABLES)])
    return "".join(syllables).capitalize()


class _Generator:
    """Collects labels and facts while the rules are played out."""

    def __init__(self, noise: float, seed: int) -> None:
        self.noise = noise
        self.random = np.random.default_rng(seed)
        self.labels: list[str] = []
        self.facts: list[np.ndarray] = []

    def ids(self, labels: list[str]) -> np.ndarray:
        self.labels += labels
        return np.arange(len(self.labels) - len(labels), len(self.labels))

    def noisy(self, planted: np.ndarray, choices: np.ndarray) -> np.ndarray:
        replaced = self.random.random(len(planted)) < self.noise
        return np.where(replaced, self.random.choice(choices, len(planted)), planted)

    def state(self, heads: np.ndarray, relation: str, tails: np.ndarray) -> np.ndarray:
        self.facts.append(np.stack([heads, np.full(len(heads), (LINKS + ATTRIBUTES).index(relation)), tails], axis=1))
        return tails


def _generate(num_people: int, noise: float, seed: int) -> tuple[list[str], np.ndarray]:
    graph = _Generator(noise, seed)
    random = graph.random
    noisy = graph.noisy
    state = graph.state
    sizes = random.integers(2, 6, num_people)
    family = np.repeat(np.arange(num_people), sizes)[:num_people]
    eldest = (np.cumsum(sizes) - sizes)[family]
    place = np.arange(num_people) - eldest
    names = zip(((family * 5 + place) % len(_FIRST_NAMES)).tolist(), family.tolist(), strict=True)
    surnames = [_word(number) for number in range(family[-1] + 1)]
    people = graph.ids([f"{_FIRST_NAMES[first]} {surnames[last]}" for first, last in names])
    cities = graph.ids([f"{_word(number)}ville" for number in range(max(3, num_people // 60))])
    employers = graph.ids([f"{_word(number)} Ltd" for number in range(4 * len(cities))])
    languages = graph.ids(_LANGUAGES)
    hobbies = graph.ids(_HOBBIES)
    colours = graph.ids(_EYE_COLOURS)
    industries = graph.ids(list(_PROFESSIONS))
    professions = graph.ids(list(_PROFESSIONS.values()))

    def by_family(choices: np.ndarray) -> np.ndarray:
        return random.choice(choices, family[-1] + 1)[family]

    official = state(cities, "official_language", random.choice(languages, len(cities)))
    state(employers, "located_in", cities.repeat(4))
    industry = state(employers, "industry", random.choice(industries, len(employers)))
    spouses = people[place == 1]
    children = people[place >= 2]
    state(spouses, "married_to", spouses - 1)
    state(spouses - 1, "married_to", spouses)
    state(children, "child_of", eldest[children])
    state(children, "child_of", eldest[children] + 1)
    home = state(people, "lives_in", noisy(by_family(cities), cities))
    local_employers = employers[4 * (home - cities[0]) + random.integers(4, size=num_people)]
    employer = state(people, "works_for", noisy(local_employers, employers))
    state(people, "profession", noisy(professions[industry[employer - employers[0]] - industries[0]], professions))
    mother_tongue = state(people, "mother_tongue", noisy(by_family(languages), languages))
    state(people, "language", mother_tongue)
    state(people, "language", noisy(official[home - cities[0]], languages))
    state(children, "birthplace", noisy(home[eldest[children]], cities))
    state(people, "hobby", noisy(by_family(hobbies), hobbies))
    keen = people[random.random(num_people) < 0.3]
    state(keen, "hobby", random.choice(hobbies, len(keen)))
    state(people, "eye_colour", random.choice(colours, num_people))
    return graph.labels, np.unique(np.concatenate(graph.facts), axis=0)


@parse_docdata
class People(EAVDataset):
    """Synthetic families, cities and employers.

    Families live in one city, and share a mother tongue and a hobby. People work for an employer in their city, in
    the profession of its industry. They speak their mother tongue and their city's official language. Children are
    born in their parents' city, so a city is both an entity and a value. Eye colours and second hobbies follow no
    rule. A tenth of the facts each go to validation and testing.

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
        """Generate the graph, about ten facts a person.

        :param noise: the chance that a fact's tail is drawn at random in place of the one that its rule gives.
        """
        require_counts(10, num_people=num_people)
        require_numbers(below=1, noise=noise)
        labels, triples = _generate(num_people, noise, seed)
        parts = hold_out(triples, [len(triples) // 10] * 2, seed)
        super().__init__(labels, LINKS + ATTRIBUTES, parts, Declaration.of_names(ATTRIBUTES), create_inverse_triples)
