"""Filled audit sheets, checked and found in the corpus.

A sheet that cannot serve is refused. The checks run from the deepest cause to the shallowest, so that nobody is told
to label more rows of a sheet that belongs to another corpus.

A sheet of release 0.2 has no `design` column. Its seed is found by trying them all, and the audit is drawn again as
that release drew it. So it needs the model and the corpus of its draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, groupby

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import betainc

from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import occurrences
from scalecat.labels.matching import find_rows, match_rows
from scalecat.labels.reading import agreement
from scalecat.runtime.blocks import side_by_side
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.audit.design import Coverage, Design, Frame, Region, classes_mark, find_coverage, parse_design
from scalecat.scored.audit.estimates import FEWEST
from scalecat.scored.audit.sampling import (
    lowest_priorities,
    predicted_counts,
    row_weights,
    sampling_rates,
    sheet_of,
    smoothed_shares,
)
from scalecat.scored.pile import ScoredBlock, ScoredPile
from scalecat.sources.columns import listed
from scalecat.sources.label_sets import NO_LABEL, is_set
from scalecat.store.declared import Summary
from scalecat.store.hashing import hash_numbers, hash_strings
from scalecat.text.documents import Strings

SEEDS = 2**16
ON_SHEET, OFF_SHEET = 150, 100  # documents that the seed is found from
BEYOND_CHANCE = 1e-7
MANY = 0.1  # a share of changed documents that small edits do not explain


def _keys(block: ScoredBlock, is_trained_on: np.ndarray) -> np.ndarray:
    return hash_numbers(2 * block.rows.astype(np.uint64) + is_trained_on.astype(np.uint64)) ^ block.hashes


def _uniform(keys: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """Shape (seeds, documents)."""
    salts = hash_numbers(seeds.astype(np.uint64) + np.uint64(SEEDS))
    return hash_numbers((salts[:, None] ^ keys).ravel()).reshape(len(seeds), len(keys)) / 2.0**64


def _drawn_by_release(seed: int, shares: np.ndarray, limit: int, block: ScoredBlock) -> PrioritySample:
    """That release drew each copy of a text on its own, so its position is a document's key."""
    rates = sampling_rates(block.probabilities, shares)
    priorities = _uniform(_keys(block, block.is_trained_on), np.array([seed]))[0] / rates
    return lowest_priorities(block, priorities, block.rows, rates, limit)


def _clues(rows: np.ndarray, block: ScoredBlock) -> PrioritySample:
    priorities = np.where(np.isin(block.rows, rows), 0, np.inf)
    return block.sample(len(rows), priorities, key=_keys(block, block.is_trained_on), probabilities=block.probabilities)


def _likeliest_seed(corpus: ScoredPile, rows: np.ndarray, shares: np.ndarray) -> int:
    """The seed that best puts the sheet's documents before others. Only drawing again shows that it is right."""
    others = np.setdiff1d(np.arange(min(len(corpus), len(rows) + OFF_SHEET)), rows)[:OFF_SHEET]
    clues = corpus.ask("find the seed", clues=partial(_clues, np.append(rows[:ON_SHEET], others)))["clues"]
    keys, rates, on_sheet = clues["key"], sampling_rates(clues["probabilities"], shares), np.isin(clues["row"], rows)
    lasts, intruders = [], []
    for seeds in np.arange(SEEDS).reshape(-1, 512):
        priority = _uniform(keys, seeds) / rates
        lasts.append(priority[:, on_sheet].max(axis=1, initial=0))
        intruders.append((priority[:, ~on_sheet] < lasts[-1][:, None]).sum(axis=1))
    return int(np.lexsort((np.concatenate(lasts), np.concatenate(intruders)))[0])


def _before_training(seed: int, block: ScoredBlock) -> tuple[int, PrioritySample]:
    """How many documents the model was trained on, and the lowest random numbers that they had before that."""
    numbers = _uniform(_keys(block, np.zeros(len(block), bool)), np.array([seed]))[0]
    priorities = np.where(block.is_trained_on, numbers, np.inf)
    return int(block.is_trained_on.sum()), PrioritySample.of(1000, priority=priorities, key=block.rows)


def _seed_was_used_up(trained_on: int, lowest: PrioritySample) -> bool:
    """Whether the model has learnt from an earlier audit with the same seed. That one took the lowest numbers."""
    ranks = 1 + np.arange(len(lowest))
    return bool((betainc(ranks, trained_on + 1 - ranks, lowest["priority"]) < BEYOND_CHANCE).any())


def _ranks(sheet: pa.Table, drawn: pa.Table) -> np.ndarray:
    """Each row's place in the draw, or -1. If most rows are known by their text, an id is enough for the others."""
    ranks = match_rows(sheet, drawn)
    if np.mean(ranks >= 0) >= 0.5:
        free = {id_: rank for rank, id_ in enumerate(drawn["id"].to_pylist()) if rank not in ranks}
        for row in np.flatnonzero(ranks < 0):
            ranks[row] = free.pop(sheet["id"][int(row)].as_py(), -1)
    return ranks


def with_design(name: str, sheet: pa.Table, rows: np.ndarray, corpus: ScoredPile) -> pa.Table:
    """The sheet with its `design`. `rows` are the positions of its documents in the corpus. Three passes."""
    corpus = replace(corpus, predictor=corpus.predictor.as_learnt())  # that release knew of no corrections
    coverage = find_coverage(corpus.texts.hashes, [])
    shares = smoothed_shares(corpus.ask("count", counts=partial(predicted_counts, coverage))["counts"], len(corpus))
    seed = _likeliest_seed(corpus, rows[rows >= 0], shares)
    question = partial(_drawn_by_release, seed, shares, len(sheet) + 1)
    answers = corpus.ask("audit", drawn=question, trained=partial(_before_training, seed))
    mark = classes_mark(corpus.predictor.names)
    drawn = sheet_of(answers["drawn"], len(sheet), np.ones(len(sheet), int), seed, coverage.rest, mark)

    ranks = _ranks(sheet, drawn)
    of_labelled = ranks[sheet["label"].is_valid().to_numpy()]
    if (ranks < 0).any() and sorted(of_labelled) != list(range(len(of_labelled))):
        trained_on = np.isin(hash_strings(sheet["text"]), corpus.predictor.trained_hashes).sum()
        raise ScalecatError(
            f"{name} was not drawn by this model from these documents in this order, or rows were added or removed"
            + (f" (the model was trained on {trained_on:,} of its {len(sheet):,} rows)" if trained_on else "")
            + ". It has no `design` column, so nothing else can tell what its rows stand for. If that column was "
            "deleted, put it back. If the sheet is from release 0.2, give the model and the sources that it was "
            "drawn with. Do not change its labels."
        )
    if len(drawn) < len(corpus) and _seed_was_used_up(*answers["trained"]):
        raise ScalecatError(
            f"{name} is no random sample: release 0.2 drew it with the random numbers of an earlier audit that the "
            "model had learnt from, so its figures would be wrong. Its labels still serve for training. To count, "
            "give the earlier sheet with its own model, or draw a new audit with `suggest --audit`."
        )
    kept = sheet.select(["id", "text", "label"]).filter(ranks >= 0)
    return kept.append_column("design", drawn["design"].take(ranks[ranks >= 0]))


@dataclass(frozen=True)
class Entry:
    """A row of a sheet."""

    sheet: str  # its name, for messages
    id: str
    label: str | None
    design: Design
    row: int  # its document's position in the corpus, or -1 if that has gone
    text_hash: int  # of the text that the corpus has now
    has_its_id: bool  # whether that document has the row's id
    copies: int  # of that text today, among the documents that the draw stands for


Draw = list[Entry]  # in the order drawn


@dataclass(frozen=True)
class Audit:
    draws: list[Draw]
    coverage: Coverage
    agreement: Sequence[Summary] = ()  # of sheets that label the same documents, as `train` gives it

    @property
    def strays(self) -> np.ndarray:
        """For each region, its documents that no draw could have taken. They lie among the others."""
        return np.array([_strays(region, self.draws) if region.is_changed else 0 for region in self.coverage.regions])

    @property
    def entries(self) -> list[Entry]:
        return [entry for draw in self.draws for entry in draw]


def _with_text(block: tuple[pa.Table, Strings]) -> pa.Table:
    records, texts = block
    return pa.table({"id": records["id"], "text": texts})


def _another_corpus(name: str, rows: np.ndarray) -> ScalecatError:
    return ScalecatError(
        f"{name} is an audit of another corpus: only {(rows >= 0).sum():,} of its {len(rows):,} documents are in this "
        "one. Give the sources that it was drawn from, or draw a new audit with `suggest --audit`."
    )


def _designs(name: str, sheet: pa.Table) -> list[Design]:
    designs = [parse_design(cell or "") for cell in sheet["design"].to_pylist()]
    if broken := [id_ for id_, design in zip(sheet["id"].to_pylist(), designs) if design is None]:
        raise ScalecatError(
            f"{name}: the `design` is missing or changed in the rows with the ids {listed(broken)}. A row that was "
            "added by hand is no part of the random sample: remove it. For any other, copy the cell from the sheet "
            "as it was drawn."
        )
    return [design for design in designs if design is not None]


def _rows_in(corpus: ScoredPile, sheet: pa.Table) -> np.ndarray:
    return find_rows(sheet, side_by_side(corpus.records, corpus.texts.strings).map(_with_text))


def _designed(name: str, sheet: pa.Table, corpus: ScoredPile) -> pa.Table:
    if sheet["design"].null_count < len(sheet):
        return sheet
    if np.mean((rows := _rows_in(corpus, sheet)) >= 0) < 0.5:
        raise _another_corpus(name, rows)
    return with_design(name, sheet, rows, corpus)


def _entries(sheets: Sequence[tuple[str, pa.Table]], corpus: ScoredPile) -> list[list[Entry]]:
    """The rows of each sheet, with their copies in the whole corpus. All sheets share the passes."""
    if not sheets:
        return []
    sheets = [(name, _designed(name, sheet, corpus)) for name, sheet in sheets]
    designs = [design for name, sheet in sheets for design in _designs(name, sheet)]
    table = pd.concat([sheet.select(["id", "text"]).to_pandas() for _, sheet in sheets], ignore_index=True)

    # The design knows a text that occurs once, whatever was done to the sheet. The others are matched as any row is.
    hashes = np.array([design.text_hash for design in designs], np.uint64)
    rows, copies = occurrences("find the audit", corpus.texts.hashes, hashes)
    if (copies != 1).any():
        unclear = table[copies != 1].drop_duplicates()  # Two sheets may have the same document.
        matched = unclear.assign(row=_rows_in(corpus, pa.Table.from_pandas(unclear, preserve_index=False)))
        positions = table.merge(matched, how="left")["row"].fillna(-1).to_numpy(int)
        rows = np.where(positions >= 0, positions, rows)
    ids = np.full(len(rows), None, object)
    if (rows >= 0).any():
        (hashes[rows >= 0],) = take_rows("find the audit", [corpus.texts.hashes], rows[rows >= 0])
        id_blocks = corpus.records.map(pa.Table.column, "id")
        (ids[rows >= 0],) = take_rows("find the audit", [id_blocks], rows[rows >= 0], partial(np.asarray, dtype=object))
    has_its_id = table["id"].to_numpy(object) == ids
    fields = zip(designs, rows.tolist(), hashes.tolist(), has_its_id.tolist(), copies.tolist())

    by_sheet = []
    for name, sheet in sheets:
        answers = zip(sheet["id"].to_pylist(), sheet["label"].to_pylist())
        entries = [Entry(name, id_, label, *next(fields)) for id_, label in answers]
        if np.mean((rows := np.array([entry.row for entry in entries])) >= 0) < 0.5:
            raise _another_corpus(name, rows)
        written, drawn = hash_strings(sheet["text"]), np.array([row.design.text_hash for row in entries], np.uint64)
        if np.mean((written != drawn) & np.isin(written, drawn)) > 0.1:
            raise ScalecatError(
                f"{name}: the `design` cells no longer stand beside their texts, as happens when only some columns "
                "are sorted. Undo that, or copy the labels into the sheet as it was drawn."
            )
        by_sheet.append(entries)
    return by_sheet


def _agreement(by_sheet: list[list[Entry]], corpus: ScoredPile) -> list[Summary]:
    """Warns where two sheets give one document different labels."""
    said = [
        {"document": entry.row, "id": entry.id, "source": source, "name": entry.sheet, "label": entry.label}
        for source, entries in enumerate(by_sheet)
        for entry in entries
        if entry.label is not None and entry.row >= 0
    ]
    pairs = agreement(pa.Table.from_pylist(said) if said else None, corpus.predictor.classes)
    for pair in pairs:
        if differ := [f"{row['id']} ({' or '.join(row['labels'])})" for row in pair["disagreements"]]:
            warn(
                f"{' and '.join(pair['sources'])} both label {pair['documents']:,} documents, and agree on "
                f"{pair['documents'] - len(differ):,}, or {pair['agreement']:.1%}"
                + ("" if pair["kappa"] is None else f" (Cohen's kappa {pair['kappa']:.2f})")
                + f". They disagree on the ids {listed(differ)}. The later sheet's labels are used."
            )
    return pairs


def _copies_in_block(hashes: np.ndarray, texts: np.ndarray, coverage: Coverage, place: Place) -> pd.DataFrame:
    at = np.flatnonzero(np.isin(hashes, texts))
    rows = place.start + at
    return _by_piece(pd.DataFrame({"text": hashes[at], "piece": coverage.piece_of(rows), "row": rows, "copies": 1}))


def _by_piece(*tables: pd.DataFrame) -> pd.DataFrame:
    """The first `row` and the `copies` of each text in each piece of the corpus."""
    return pd.concat(tables).groupby(["text", "piece"], as_index=False).agg({"row": "min", "copies": "sum"})


def _in_region(draw: Draw, region: Region, coverage: Coverage, by_piece: pd.DataFrame) -> Draw:
    """The draw with the copies that its region has today. A row that was matched elsewhere moves to one of them."""
    texts = by_piece[region.pieces[by_piece["piece"]]].groupby("text")
    first_rows, copies = texts["row"].min().to_dict(), texts["copies"].sum().to_dict()
    is_inside = region.pieces[coverage.piece_of(np.array([entry.row for entry in draw]))]
    entries = []
    for entry, stays in zip(draw, is_inside):
        row = entry.row if stays else first_rows.get(entry.text_hash, entry.row)
        entries.append(replace(entry, row=row, copies=copies.get(entry.text_hash, 0)))
    return entries


def _check_same_documents(draw: Draw, region: Region) -> None:
    """Another month may have the same stock phrases. It has other ids for them, and other numbers of copies.

    Ids alone do not tell, since those that are row numbers also change when documents are removed.
    """
    same_ids = sum(entry.has_its_id for entry in draw)
    gained = np.array([entry.copies - entry.design.copies for entry in draw])
    has_only_shrunk = gained.max() <= 0 and _strays(region, [draw]) <= MANY * region.today.documents
    if same_ids < len(draw) / 2 and np.mean(gained != 0) > MANY and not has_only_shrunk:
        raise ScalecatError(
            f"{draw[0].sheet} is an audit of another corpus: this one has many of the same texts, but only "
            f"{same_ids:,} of its {len(draw):,} rows under the same id. Give the sources that it was drawn from, or "
            "draw a new audit with `suggest --audit`."
        )


def weights_of(draw: Draw) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the inverse of its chance to be drawn, and the copies that it answers for today.

    Copies that were added since had no part in that chance, so the row does not answer for them.
    """
    rates, drawn, today = np.array([(entry.design.rate, entry.design.copies, entry.copies) for entry in draw]).T
    return row_weights(rates, drawn, draw[-1].design.next_priority) / drawn, np.minimum(drawn, today)


def _strays(region: Region, draws: list[Draw]) -> int:
    """An estimate of the region's documents that were not drawn from: what it has grown by, plus what it has lost."""
    strays = float(region.today.documents - sum(frame.documents for frame in region.frames))
    for frame in region.frames:
        if draw := max((draw for draw in draws if draw[0].design.frame == frame), key=len, default=None):
            weights, copies = weights_of(draw)
            lost = np.array([entry.design.copies for entry in draw]) - copies
            # One removed row is no sign that others were removed, so the heaviest counts only for itself.
            strays += weights @ lost - np.max((weights - 1) * lost)
    return max(0, round(strays))


def find_audit(sheets: Sequence[tuple[str, pa.Table]], corpus: ScoredPile, source_starts: Sequence[int] = ()) -> Audit:
    """`sheets` are names and tables. Where a longer sheet repeats a shorter one, the later label holds."""
    by_sheet = _entries(sheets, corpus)
    entries: dict[tuple[int, int], Entry] = {}
    anchors: dict[Frame, list[int]] = {}
    for entry in chain(*by_sheet):
        earlier = entries.get(key := (entry.design.draw, entry.design.rank), entry)
        entries[key] = replace(entry, label=entry.label or earlier.label)
        rows = anchors.setdefault(entry.design.frame, [])
        # A text that other sources have too does not tell where its frame is.
        if entry.has_its_id or 0 < entry.copies <= entry.design.copies:
            rows.append(entry.row)
    draws: dict[int, Draw] = {draw: [] for draw, _ in entries}  # in the order of the sheets
    for number, keys in groupby(sorted(entries), lambda key: key[0]):
        draws[number] = [entries[key] for key in keys]
    audited = [(frame, np.array(rows, int)) for frame, rows in anchors.items()]
    coverage = find_coverage(corpus.texts.hashes, audited, source_starts)
    texts = np.array([entry.text_hash for entry in entries.values()], np.uint64)
    by_piece = reduce_blocks(
        "find the audit", _copies_in_block, [corpus.texts.hashes], texts, coverage, PLACE, combine=_by_piece
    )

    used = []
    for draw in draws.values():
        region = coverage.region_of(draw[0].design.frame)
        if region is None:
            warn(
                f"{draw[0].sheet} is left out. The corpus has changed since its draw, so its documents cannot be told "
                "from those of the other audits. It serves alone."
            )
            continue
        used.append(_in_region(draw, region, coverage, by_piece))
        if region.is_changed:
            _check_same_documents(used[-1], region)
    return Audit(used, coverage, _agreement(by_sheet, corpus))


def begun_draws(name: str, sheet: pa.Table) -> pa.Table:
    """The labelling page adds draws to one sheet. Each is left out until it has enough labels, if another has."""
    designs = [parse_design(cell or "") for cell in sheet["design"].to_pylist()]
    draws = [design.draw for design in designs if design]
    if len(draws) < len(sheet) or len(set(draws)) < 2:
        return sheet
    is_labelled = pd.Series(sheet["label"].is_valid().to_numpy()).groupby(np.array(draws))
    is_begun = is_labelled.transform("sum") >= is_labelled.transform("size").clip(upper=FEWEST)
    if is_begun.all() or not is_begun.any():
        return sheet
    warn(f"{name} has a draw with fewer than {FEWEST} labels, which is left out. Fill in more of it.")
    return sheet.filter(is_begun.to_numpy())


def fewest_answers(draw: Draw) -> int:
    """A draw that took every document that it could needs no more answers than it has rows."""
    last = draw[-1].design
    return min(FEWEST, last.rank + 1 if np.isinf(last.next_priority) else last.frame.documents)


def _answered(draw: Draw) -> Draw:
    """The labelled rows, which must be the first that were drawn: rows that people skip are not random."""
    name, labelled = draw[-1].sheet, [entry for entry in draw if entry.label is not None]
    if len(labelled) < (fewest := fewest_answers(draw)):
        raise ScalecatError(f"{name} has {len(labelled)} labels. Fill in at least its first {fewest} rows.")
    last = labelled[-1].design.rank
    if deleted := last + 1 - sum(entry.design.rank <= last for entry in draw):
        raise ScalecatError(
            f"{name} lacks {deleted:,} of the rows that were drawn, and leaving them out would bias the figures. "
            "Put them back and label them. `suggest --audit` with the same model, sources and seed draws them again."
        )
    if skipped := [entry.id for entry in draw[: last + 1] if entry.label is None]:
        hint = f" Write {NO_LABEL} where no label applies." if is_set(str(labelled[0].label)) else ""
        raise ScalecatError(
            f"{name} has rows without a label among those drawn first, and leaving them out would bias the figures. "
            f"Label the ids {listed(skipped)} ({len(skipped):,} in all), if need be with your best guess.{hint}"
        )
    if len(labelled) < len(draw):
        warn(f"{name}: the first {len(labelled):,} of {len(draw):,} rows are labelled, and serve as a smaller audit.")
    return labelled


def answered(audit: Audit) -> Audit:
    """The audit cut down to its answers. A draw that has hardly been begun waits, if another covers its documents."""
    begun = [draw for draw in audit.draws if sum(entry.label is not None for entry in draw) >= FEWEST]
    frames, draws = {draw[0].design.frame for draw in begun}, []
    for draw in audit.draws:
        if draw in begun or draw[0].design.frame not in frames:
            draws.append(_answered(draw))
        else:
            warn(f"{draw[-1].sheet} has a draw with fewer than {FEWEST} labels, which is left out. Fill in more of it.")
    return replace(audit, draws=draws)
