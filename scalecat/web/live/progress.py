"""Whether more labels still help.

Labels from the queue are the hardest cases, so an accuracy on them would mislead. What can be measured is how many
predictions the latest labels changed, and accuracy cannot have risen by more than that.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scalecat.learn.outcome import decide
from scalecat.web.live.fitting import Fit

FEWEST, GROWTH = 20, 0.1  # a step is at least so many labels, and this share of those before it
LITTLE = 0.02  # of the sample


class Step(NamedTuple):
    labels: int  # at its end
    changed: float  # the share of the sample whose prediction it changed
    added: int


@dataclass(frozen=True)
class LearningProgress:
    history: tuple[Step, ...] = ()
    labels: int = 0  # when the step that is under way began
    fit: Fit | None = None

    def after(self, fit: Fit | None, labels: int) -> "LearningProgress":
        if fit is None:
            return LearningProgress()
        before = self.fit
        if before is None or labels < self.labels - FEWEST or not set(before.classes) <= set(fit.classes):
            return LearningProgress((), labels, fit)  # classes were renamed or merged, or many labels taken back
        if before.had_encoder != fit.had_encoder:  # the change would not be the labels' doing
            return LearningProgress(self.history, labels, fit)
        if labels - self.labels < max(FEWEST, GROWTH * self.labels):
            return self
        now = decide(fit.of_sample, multi_label=fit.learner.multi_label).given
        then = np.zeros_like(now)
        columns = [fit.classes.index(name) for name in before.classes]
        then[:, columns] = decide(before.of_sample, multi_label=fit.learner.multi_label).given
        step = Step(labels, float((now != then).any(axis=1).mean()), labels - self.labels)
        return LearningProgress((*self.history, step), labels, fit)

    @property
    def verdict(self) -> str | None:
        """It takes two quiet steps in a row to say "little"."""
        quiet = [step.changed < LITTLE for step in self.history[-2:]]
        if quiet == [True, True]:
            return "little"
        return "yes" if quiet and not quiet[-1] else None

    @property
    def text(self) -> str:
        if not self.history:
            return "It is too early to tell whether more labels help."
        step = self.history[-1]
        fact = (
            f"Labels {step.labels - step.added + 1:,} to {step.labels:,} changed {step.changed:.1%} of the predictions."
        )
        if self.verdict == "little":
            return f"{fact} More labels now change little. An audit tells how good the model is."
        return f"{fact} The model is still moving." if self.verdict == "yes" else fact
