"""What `scalecat label` learns while a person types. Nothing here knows of HTTP or writes a labels file.

sample, pile, meaning   a bounded sample of the documents, its features, and its vectors from the encoder
fitting, snapshot       one fit of the product's learner to that sample, and what it says
queue, progress         which documents are worth labelling, and whether more labels still help
refitting               the thread that keeps the snapshot up to date
commands, finish, audit the work on the whole pile
"""

from scalecat.web.live.audit import Auditing
from scalecat.web.live.commands import Commands
from scalecat.web.live.finish import Finishing
from scalecat.web.live.pile import Pile
from scalecat.web.live.refitting import Live
from scalecat.web.live.sample import Document, Labelled
from scalecat.web.live.snapshot import Snapshot

__all__ = ["Auditing", "Commands", "Document", "Finishing", "Labelled", "Live", "Pile", "Snapshot"]
