"""The second bank of wordings, behind `unseen_score` and a part of `recall`. A third does without the noun.

It is worth something only while nobody tunes on it: keep it out of methods and out of calibration.
"""

from .forms import Form

UNSEEN_FORMS = (
    Form("table", "| name | {relation} |\n| {subject} |"),
    Form("arrow", "lookup: {relation} -> {subject} ->"),
    Form("equation", "So {relation}( {subject} ) ="),
    Form("topic", "As for {subject}, its {synonym} happens to be"),
    Form("almanac", "According to the almanac, {subject} has as its {synonym}"),
    Form("anecdote", "We asked a guide which {relation} goes with {subject}, and she said"),
    Form("flashcard", "My flashcard for the {relation} has {subject} on the front and on the back"),
    Form("called", "The {relation} that belongs to {subject} goes by the name"),
    Form("visitor", "Tourists enquiring after {subject}'s {synonym} overhear"),
)
