"""A document as the page gets it, with its labels and the live model's guesses."""

from collections.abc import Iterable, Mapping

from scalecat.web.answers import Answers

Json = dict[str, object]
GUESSES = 9  # one for each digit key but 0, which is for none of these


def shown(answers: Answers, keys: Iterable[str]) -> list[Json]:
    snapshot, labels, documents = answers.live.snapshot, answers.labels, []
    for key in keys:
        guess = snapshot.guess(key)
        ranked = [own for at, own in enumerate(guess.ranked) if at <= GUESSES or own[0] == answers.other]
        document: Json = {
            "id": key,
            "text": answers.document(key).text,
            "labels": labels[key].labels if key in labels else None,
            "in_source": key in answers.sample.source_labels,  # such a label can be overruled, but not removed
            "skipped": key in answers.skipped,
            "guesses": [{"label": name, "probability": share} for name, share in ranked],
            "suggested": guess.suggested,
        }
        documents.append(document)
    return documents


def shown_for_audit(answers: Answers, texts: Mapping[str, str], ids: Iterable[str]) -> list[Json]:
    """Without guesses, which would sway the answers."""
    return [
        {"id": id, "text": texts[id], "labels": answers.audited.get(id), "guesses": [], "suggested": []}
        for id in ids
        if id in texts
    ]
