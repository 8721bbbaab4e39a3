"""What Explore and Review list: themes, the matches of a search, and the answers given."""

from collections.abc import Sequence

from scalecat.web.answers import Answers
from scalecat.web.auditing import AuditSheet
from scalecat.web.documents import Json, shown, shown_for_audit
from scalecat.web.history import AUDIT, LABELS, SKIPPED
from scalecat.web.query import Query


class Lists:
    def __init__(self, answers: Answers, audit: AuditSheet) -> None:
        self.answers, self.audit, self.sample = answers, audit, answers.sample

    def themes(self) -> Json:
        themes = [
            {
                "size": theme.size,
                "terms": theme.terms,
                "documents": shown(self.answers, [own.id for own in theme.documents]),
            }
            for theme in self.sample.themes()
        ]
        return {"themes": themes}

    def search(self, query: Query) -> Json:
        found = self.sample.search(query.text("q"), query.text("by", "words"), len(self.sample))
        return {"total": len(found), "documents": shown(self.answers, [own.id for own in query.page(found, 20)])}

    def documents(self, sheet: str, keys: Sequence[str]) -> Json:
        """As they are now."""
        self.answers.sync()
        if sheet == AUDIT:
            return {"documents": shown_for_audit(self.answers, self.audit.texts(), keys)}
        return {"documents": shown(self.answers, keys)}

    def labels(self, query: Query) -> Json:
        """The labels, the audit's answers or the skipped documents, the newest first."""
        answers, sheet, label = self.answers, query.text("sheet", LABELS), query.text("label")
        answers.sync()
        if sheet == AUDIT:
            texts = self.audit.texts()
            found = [(id, texts[id], answers.audited[id]) for id in texts if id in answers.audited]
        elif sheet == SKIPPED:
            found = [(key, answers.document(key).text, ()) for key in answers.skipped]
        else:
            found = [(key, given.text, given.labels) for key, given in answers.labels.items()]
        words = query.text("q").casefold().split()
        keys = [
            key
            for key, text, names in reversed(found)
            if (not label or label in names)
            and all(word == key.casefold() or word in text.casefold() for word in words)
        ]
        return {"total": len(keys), **self.documents(sheet, query.page(keys, 50))}
