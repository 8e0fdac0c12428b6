"""The short trials by which `rate_factor=auto` chooses a run's rate."""

import math

from factbench.tasks.calibration import RECALLED

from .figures import definition_for
from .presets import standard_protocol
from .protocol import CALIBRATION_WORLD, Protocol

# A trial has this many times fewer facts and updates than the run. With a quarter, a guess among its few answers is
# right so often that low rates look better than they are.
SHORTENING = 2
FEWEST_KNOWN = 15  # of the calibration's part of the bank, for a trial to have a `kept`

CALIBRATION = definition_for("", "profiles", chat=True).model_copy(update={"recall_sets": (RECALLED,)})

_OWN_TRIALS = ("profiles", "documents", "corrections")
_SHORTENED = ("old_facts", "scored_facts", "spare_facts", "stage_one_updates", "stage_two_updates")
_CARRIED_OVER = {"stage_one_rate", "stage_two_rate", "warmup_updates", "weight_decay", "clip_norm", "train_embeddings"}
_CARRIED_OVER |= {"rates_fall_over", "rates_by_width", "pieces", "piece_tokens", "corpus"}
_HELD_OUT_TOKENS = 512


def calibration_task(task: str) -> str:
    """The built-in task that stands for this one. A user's updates follow the text, so the same rate suits them."""
    return task if task in _OWN_TRIALS else "profiles"


def trial_protocol(name: str, protocol: Protocol, task: str, is_same_task: bool) -> Protocol:
    """A short `task` on the calibration world, with the run's optimizer. Updates that follow the text suit one rate."""
    carried = protocol.model_dump(include=_CARRIED_OVER)
    standard = standard_protocol(name, task)
    follows_text = protocol.new_facts != standard.new_facts and protocol.stage_two_updates == standard.updates_for(
        protocol.new_facts
    )
    whole = protocol if is_same_task and not follows_text else standard.model_copy(update=carried)
    sizes = {field: math.ceil(getattr(whole, field) / SHORTENING) for field in _SHORTENED}
    unscored = (whole.new_facts - whole.scored_facts - whole.spare_facts) // SHORTENING
    sizes["new_facts"] = sizes["scored_facts"] + sizes["spare_facts"] + unscored
    held_out = min(whole.held_out_tokens, _HELD_OUT_TOKENS)
    return whole.model_copy(update=sizes | {"world_seed": CALIBRATION_WORLD, "held_out_tokens": held_out})
