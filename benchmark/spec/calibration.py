"""The short trials by which `rate_factor=auto` chooses a run's rate."""

import math

from factbench.tasks.calibration import RECALLED

from .figures import definition_for
from .presets import standard_protocol
from .protocol import CALIBRATION_WORLD, Protocol

SHORTENING = 4  # a trial has this many times fewer facts and updates than the run
# So short a run needs about twice the rate to learn its facts. Once it has, it generalises and forgets as a whole run
# does at the same rate. A trial's rate lies halfway.
RATE_IN_A_TRIAL = math.sqrt(2)
FEWEST_KNOWN = 15  # of the calibration's part of the bank, for a trial to have a `kept`

CALIBRATION = definition_for("", "profiles").model_copy(update={"recall_sets": (RECALLED,)})

_OWN_TRIALS = ("profiles", "documents", "corrections")
_SHORTENED = ("old_facts", "scored_facts", "spare_facts", "stage_one_updates", "stage_two_updates")
_CARRIED_OVER = {"stage_one_rate", "stage_two_rate", "warmup_updates", "weight_decay", "clip_norm", "train_embeddings"}
_CARRIED_OVER |= {"rates_fall_over", "rates_by_width", "pieces", "piece_tokens", "corpus"}
_HELD_OUT_TOKENS = 512


def calibration_task(task: str, has_documents: bool) -> str:
    """The built-in task that stands for this one. A user's updates follow the text, so the same rate suits them."""
    return task if task in _OWN_TRIALS else "documents" if has_documents else "profiles"


def trial_protocol(name: str, protocol: Protocol, task: str, is_same_task: bool) -> Protocol:
    """A short `task` on the calibration world, with the run's optimizer."""
    carried = protocol.model_dump(include=_CARRIED_OVER)
    whole = protocol if is_same_task else standard_protocol(name, task).model_copy(update=carried)
    sizes = {field: math.ceil(getattr(whole, field) / SHORTENING) for field in _SHORTENED}
    unscored = (whole.new_facts - whole.scored_facts - whole.spare_facts) // SHORTENING
    sizes["new_facts"] = sizes["scored_facts"] + sizes["spare_facts"] + unscored
    held_out = min(whole.held_out_tokens, _HELD_OUT_TOKENS)
    return whole.model_copy(update=sizes | {"world_seed": CALIBRATION_WORLD, "held_out_tokens": held_out})
