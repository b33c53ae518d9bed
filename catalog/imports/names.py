"""Fitting names into what hosts accept, while keeping the words that tell them apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from catalog.imports.offers import MAX_NAME, Offer, short_name

_MOST_WORDS = 30
_WORD_LENGTHS = (6, 4, 3)
# These are tried first. Cutting "namespaced" would give another word.
_USUAL = {
    "namespaced": "ns",
    "namespace": "ns",
    "configuration": "config",
    "repository": "repo",
    "database": "db",
    "organization": "org",
    "environment": "env",
    "application": "app",
    "authorization": "authz",
    "authentication": "authn",
    "certificate": "cert",
    "kubernetes": "k8s",
    "notification": "notif",
}


def fit_all(offers: Iterable[Offer]) -> list[Offer]:
    """Each offer's name, shortened. Names that would become the same keep the words in which they differ."""
    offers = list(offers)
    alike = defaultdict(set)
    for wanted in (offer.document["name"] for offer in offers if "name" in offer.document):
        alike[fit(wanted)].add(wanted)
    fitted: dict[str, str] = {}
    for group in alike.values():
        shared = set.intersection(*(set(_words(wanted)) for wanted in group))
        fitted |= {wanted: fit(wanted, keep=set(_words(wanted)) - shared) for wanted in group}
    return [
        replace(o, document=o.document | {"name": fitted[o.document["name"]]}, full_name=o.document["name"])
        if "name" in o.document
        else o
        for o in offers
    ]


def fit(wanted: str, keep: Collection[str] = ()) -> str:
    """Words are abbreviated from the left. The first and the last are not cut, as they say what is done to what."""
    whole = _words(wanted)
    words = list(whole)
    for n, word in enumerate(words[:_MOST_WORDS]):
        if len("_".join(words)) > MAX_NAME and _USUAL.get(word) not in words:
            words[n] = _USUAL.get(word, word)
    inner = [n for n in range(1, len(words) - 1) if whole[n] not in keep] if len(words) <= _MOST_WORDS else []
    cuts = [(n, length) for length in _WORD_LENGTHS for n in inner]
    for n, length in (*cuts, *((n, 0) for n in inner[:-1])):
        if len("_".join(filter(None, words))) <= MAX_NAME:
            break
        words[n] = _abbreviated(words[n], length)
    name = "_".join(filter(None, words))
    return name if 0 < len(name) <= MAX_NAME else short_name(wanted)


def _abbreviated(word: str, length: int) -> str:
    """Numbers are kept, so v1alpha1 becomes v1a1."""
    if length and re.search(r"\d", word):
        return re.sub(r"(?<=\d[A-Za-z])[A-Za-z]+", "", word)
    return word if length and len(word) <= length + (length > _WORD_LENGTHS[-1]) else word[:length]


def _words(name: str) -> list[str]:
    words = re.findall(r"[A-Za-z0-9]+", unicodedata.normalize("NFKC", name))
    if len("_".join(words)) <= MAX_NAME:
        return words
    return [part for word in words for part in re.split(r"(?<=[a-z0-9])(?=[A-Z])", word)]
