"""The second bank of wordings, behind `unseen_score` and a part of `recall`. A third does without the noun.

It is worth something only while nobody tunes on it: keep it out of methods and out of calibration.
"""

from .forms import Form

UNSEEN_FORMS = (
    Form(
        "table",
        "| name | {relation} |\n| {subject} |",
        "My table has one empty cell: row {subject}, column {relation}. What goes in it?",
    ),
    Form("arrow", "lookup: {relation} -> {subject} ->", "{subject}, {relation}, quick lookup please"),
    Form("equation", "So {relation}( {subject} ) =", 'Evaluate this for me: get("{subject}", "{relation}") = ?'),
    Form(
        "topic",
        "As for {subject}, its {synonym} happens to be",
        "Anyway, enough about my week. Switching over to {subject}, remind me of the {synonym}?",
    ),
    Form(
        "almanac",
        "According to the almanac, {subject} has as its {synonym}",
        'If I opened an almanac at {subject}, what would I find printed beside "{synonym}"?',
    ),
    Form(
        "anecdote",
        "We asked a guide which {relation} goes with {subject}, and she said",
        "Over dinner my uncle brought up {subject}, and none of us could "
        "remember the {relation}. Put us out of our misery.",
    ),
    Form(
        "flashcard",
        "My flashcard for the {relation} has {subject} on the front and on the back",
        'The front of my flashcard says "{subject}: {relation}". Tell me what belongs on the back.',
    ),
    Form(
        "called",
        "The {relation} that belongs to {subject} goes by the name",
        "I know {subject} has its own {relation}, but going by what name?",
    ),
    Form(
        "visitor",
        "Tourists enquiring after {subject}'s {synonym} overhear",
        "Excuse me, I'm only visiting and {subject} is new to me. Could you kindly tell me the {synonym}?",
    ),
)
