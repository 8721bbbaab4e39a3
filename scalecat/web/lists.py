"""What Explore and Review list: themes, the matches of a search, and the labels given."""

from scalecat.web.answers import Answers
from scalecat.web.documents import Json, shown
from scalecat.web.query import Query


class Lists:
    def __init__(self, answers: Answers) -> None:
        self.answers, self.sample = answers, answers.sample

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
        found = self.sample.search(query.text("q"), query.text("by", "words"), query.number("n", 20))
        return {"documents": shown(self.answers, [own.id for own in found])}

    def labels(self, query: Query) -> Json:
        label, offset, n = query.text("label"), query.number("offset", 0, 10**9), query.number("n", 50)
        self.answers.sync()
        keys = [key for key, given in reversed(self.answers.labels.items()) if not label or label in given.labels]
        return {"total": len(keys), "documents": shown(self.answers, keys[offset : offset + n])}
