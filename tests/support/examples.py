"""Made-up examples."""

import random

import dspy

THINGS = ["film", "meal", "hotel", "book", "phone", "concert", "album", "service", "trip", "course", "game", "show"]
WORDS = {
    "positive": ["wonderful", "superb", "delightful", "excellent", "brilliant", "lovely", "fantastic", "charming"],
    "negative": ["awful", "dreadful", "terrible", "boring", "horrible", "useless", "miserable", "disgusting"],
}


def example(text, label):
    return dspy.Example(text=text, label=label).with_inputs("text")


def reviews(size, seed=0, rename=None):
    """Short, easy and all different, with the labels alternating."""
    shuffler, texts = random.Random(seed), {}
    for label, words in WORDS.items():
        texts[label] = shuffler.sample([f"The {thing} was {word}." for thing in THINGS for word in words], 96)
    labels = [list(WORDS)[index % 2] for index in range(size)]
    return [example(texts[label][i // 2], (rename or {}).get(label, label)) for i, label in enumerate(labels)]


def letters(size, seed=0, noise=False):
    """Texts whose label shows in their letters, which even a model with random weights keeps in its state."""
    shuffler, rows = random.Random(seed), []
    for index in range(size):
        label = ["left", "right"][index % 2]
        alphabet = shuffler.choice(["abcde", "vwxyz"]) if noise else "abcde" if label == "left" else "vwxyz"
        rows.append(example("".join(shuffler.choices(alphabet, k=12)), label))
    return rows
