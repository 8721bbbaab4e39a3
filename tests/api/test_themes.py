import json
import shlex

import dask.array as da
import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError, ScalecatWarning
from scalecat.cli import main
from scalecat.scored import themes as finding

# Synthetic survey answers. The German ones show that function words are known without a list.
TOPICS = {
    "english": (
        ["the", "in", "as", "that", "for", "had", "was", "of"],
        ["waiting queue minutes delay", "staff friendly helpful polite", "price costly expensive charges"],
    ),
    "german": (
        ["der", "die", "und", "ist", "ich", "das", "zu", "mit"],
        ["warten schlange minuten dauer", "personal freundlich nett beratung", "preis teuer kosten betrag"],
    ),
}
REPLY = "Thank you for your message. I am out of the office, and will reply when I am back."
WORDS = Categorizer(embeddings="none")


def answers(sizes, language="english", seed=0):
    random, (function_words, topics) = np.random.default_rng(seed), TOPICS[language]
    return [
        " ".join(random.permutation([*random.choice(function_words, 4), *random.permutation(topic.split())[:3]]))
        for topic, size in zip(topics, sizes)
        for _ in range(size)
    ]


def months(before, after):
    days = ["2025-01-15"] * sum(before) + ["2025-02-15"] * sum(after)
    return pd.DataFrame({"text": answers(before) + answers(after, seed=1), "day": days})


@pytest.mark.parametrize("language", TOPICS)
def test_themes_are_named_by_their_topics_and_never_by_function_words(language):
    themes = WORDS.themes(answers([150, 100, 50], language))
    assert [(theme["size"], theme["estimated"]) for theme in themes] == [(150, False), (100, False), (50, False)]
    for theme, topic in zip(themes, TOPICS[language][1]):
        assert set(theme["name"].replace(",", "").split()) <= set(topic.split())
    assert themes.to_pandas()["share"].tolist() == pytest.approx([1 / 2, 1 / 3, 1 / 6])


def test_short_words_name_the_themes_of_answers_that_have_no_function_words():
    random, topics = np.random.default_rng(0), ["wait long slow line", "rude staff mean desk", "cost high fee dear"]
    themes = WORDS.themes([" ".join(random.permutation(topic.split())[:3]) for topic in topics * 60], 3)
    assert sorted(sorted(theme["terms"]) for theme in themes) == sorted(sorted(topic.split()) for topic in topics)


def test_names_are_whole_words_in_a_script_without_spaces():
    endings = "を", "は", "が", "の"
    texts = [f"{word}{ending}{i}" for word in ("カレンダー", "天気予報") for ending in endings for i in range(8)]
    assert {theme["name"] for theme in WORDS.themes(texts, 2)} == {"カレンダー", "天気予報"}


def test_non_answers_and_a_form_letter_swell_no_theme():
    themes = WORDS.themes([*answers([150, 100, 50]), *["N/A", "", "no comment"] * 90, *[REPLY] * 200], n=4)
    assert [theme["size"] for theme in themes] == [200, 150, 100, 50]
    assert themes[0]["examples"][0]["text"] == REPLY and themes.about["covered"] == 500


def test_a_sample_gives_estimates_that_depend_on_no_block(monkeypatch):
    monkeypatch.setattr(finding, "SAMPLE", 200)
    texts = [""] * 150 + answers([500, 300, 200])
    themes = WORDS.themes(texts, 3)
    assert all(theme["estimated"] for theme in themes) and themes.about["sampled"] == 200
    assert [theme["size"] for theme in themes] == pytest.approx([500, 300, 200], abs=80)
    assert WORDS.themes(da.from_array(np.array(texts, object), chunks=70), 3) == themes


def test_a_rise_is_found_in_groups_that_are_a_small_part_of_the_corpus(monkeypatch):
    monkeypatch.setattr(finding, "SAMPLE", 200)
    earlier = pd.DataFrame({"text": answers([1000, 3000, 3000], seed=2), "day": "2024-12-01"})
    frame = pd.concat([earlier, months([20, 90, 90], [60, 70, 70])], ignore_index=True)
    themes = WORDS.themes(frame, 3, by="day", period="month")
    *others, waiting = themes
    assert [waiting["change"][key] for key in ("before", "after", "verdict")] == [0.1, 0.3, "rose"]
    assert waiting["groups"]["2025-02"] == 0.3 and "rose" not in {theme["change"]["verdict"] for theme in others}
    assert themes.about["rising_phrases"][0]["phrase"] in TOPICS["english"][1][0]


def test_shuffled_groups_seldom_give_a_lead():
    random = np.random.default_rng(0)
    has = random.random((600, 300)) < np.geomspace(0.01, 0.5, 300)
    verdicts = [finding.changes(has, random.permutation(600) % 2)["verdict"] for _ in range(40)]
    assert sum((verdict != "cannot tell").any() for verdict in verdicts) <= 4


@pytest.mark.parametrize("texts", [["one text"], ["=1+1", "a|b > c", "(none) x", "12", "😀"], ["same words"] * 30])
def test_few_or_odd_texts_give_fewer_themes_with_plain_names(texts):
    with pytest.warns(ScalecatWarning, match="too few or too alike"):
        themes = WORDS.themes(texts, 9)
    names = [theme["name"] for theme in themes]
    assert sum(theme["size"] for theme in themes) == len(texts) and len(set(names)) == len(names)
    assert not set("".join(names)) & set("=|>()")


def test_bad_input_is_refused():
    with pytest.raises(ScalecatError, match="No document says anything"):
        WORDS.themes(["", "N/A"])
    with pytest.raises(ScalecatError, match="not a number of themes"):
        WORDS.themes(["a text"], 0)
    with pytest.raises(ScalecatError, match="no group 'March'"):
        WORDS.themes(months([5] * 3, [5] * 3), by="day", compare=("2025-01-15", "March"))


def test_the_printed_commands_lead_from_the_draft_to_an_audit(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    months([20, 90, 90], [60, 70, 70]).to_csv("survey.csv", index=False)
    command = ["themes", "survey.csv", "--by", "day", "--period", "month", "--embeddings", "none", "-o", "classes.csv"]
    assert main([*command, "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert main(command) == 0
    assert "30.0%" in capsys.readouterr().out
    for line in result["next"]:
        assert main(shlex.split(line)[1:]) == 0
    counted = Categorizer.load("model").classify("survey.csv")["label"].value_counts()
    assert counted.to_dict() == {theme["name"]: theme["size"] for theme in result["themes"]}
    assert (tmp_path / "audit.csv").exists()

    with open("classes.csv", "a") as draft:
        draft.write("mine,edited by hand\n")
    assert main(command) == 2
    assert "has been changed" in capsys.readouterr().err
