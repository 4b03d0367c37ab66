"""What the name of a column says about its cells."""

import re

_ID_WORDS = {"id", "uuid", "guid", "key"}
_CODE_WORDS = _ID_WORDS | {
    *("code", "no", "nr", "isbn", "sku", "ean", "upc", "gtin", "version"),
    *("zip", "zipcode", "postcode", "postalcode", "plz", "fips", "phone", "tel", "fax"),
}
_CATEGORY_WORDS = {
    *("category", "class", "cluster", "group", "kind", "label", "segment", "status", "type", "number"),
    *("account", "branch", "department", "dept", "district", "region", "room", "route", "store", "team", "ward"),
}
_THING_WORDS = {
    *("customer", "client", "user", "member", "person", "employee", "student", "patient", "account"),
    *("product", "item", "article", "order", "invoice", "ticket", "node", "index", "number", "ref"),
}
_COUNTING_WORDS = {"per", "by", "of", "in", "n", "num", "count", "total", "mean", "avg"}
_AMOUNT_WORDS = {
    *("weight", "score", "rating", "count", "strength", "cost", "distance", "length", "amount", "value"),
    *("price", "age", "height", "size", "year", "time", "timestamp", "date"),
}


def words_of(name: str) -> list[str]:
    """Return the words of a name such as ``customerId`` or ``zip_code``, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _ends_with(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(words_of(name)[-1:])


def is_id_name(name: str) -> bool:
    """Tell whether a column's name says that its numbers are codes, and no amounts."""
    return _ends_with(name, _CODE_WORDS)


def is_key_name(name: str) -> bool:
    """Tell whether a column is called an id or a key, be it of this table or of another."""
    return _ends_with(name, _ID_WORDS)


def is_category_name(name: str) -> bool:
    """Tell whether a column's name suggests that whole numbers in it stand for categories."""
    return _ends_with(name, _CATEGORY_WORDS) and _COUNTING_WORDS.isdisjoint(words_of(name))


def is_thing_name(name: str) -> bool:
    """Tell whether a column is named after things that are often known by a number."""
    return _ends_with(name, _THING_WORDS) and _COUNTING_WORDS.isdisjoint(words_of(name))


def is_amount_name(name: str) -> bool:
    """Tell whether a column is named after something that is measured."""
    return _ends_with(name, _AMOUNT_WORDS)


def is_entity_name(name: str) -> bool:
    """Tell whether a column is plainly called the name of its rows."""
    return words_of(name) in (["name"], ["entity"], ["label"])


def is_birth_name(name: str) -> bool:
    """Tell whether a column holds dates of birth."""
    return any(word in ("born", "dob") or word.startswith("birth") for word in words_of(name))
