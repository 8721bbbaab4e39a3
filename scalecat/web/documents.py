"""A document as the page gets it, with its labels and the live model's guesses."""

from collections.abc import Iterable

from scalecat.web.answers import Answers

Json = dict[str, object]
GUESSES = 9  # one for each digit key


def shown(answers: Answers, keys: Iterable[str]) -> list[Json]:
    snapshot, labels, documents = answers.live.snapshot, answers.labels, []
    for key in keys:
        guess = snapshot.guess(key)
        document: Json = {
            "id": key,
            "text": answers.document(key).text,
            "labels": labels[key].labels if key in labels else None,
            "in_source": key in answers.sample.source_labels,  # such a label can be overruled, but not removed
            "guesses": [{"label": name, "probability": share} for name, share in guess.ranked[:GUESSES]],
            "suggested": guess.suggested,
        }
        documents.append(document)
    return documents
