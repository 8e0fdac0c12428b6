"""Noise on a prompt that spares its subject and its relation."""

from dataclasses import dataclass

from factbench import Stage

CAPITALISED = 0.25  # the chance that the relation starts with a capital
RESPELLED = 0.1  # the chance that a subject in mid-prompt has the tokens that it would have at the start of a text
SUBJECT_FIRST = 0.4  # the share of the shuffles that put it first: there it has other tokens, and no context
SUBJECT, RELATION = -1, -2  # stand for all of their tokens


def spell(stage: Stage, text: str, spaced: bool) -> list[int]:
    """The tokens of `text` after a word and a space or, if not `spaced`, at the start of a text."""
    lead = "a " if spaced else ""  # tokenizers differ on a space that nothing precedes
    skip = len(stage.tokenizer.encode(lead.strip(), add_special_tokens=False))
    return stage.tokenizer.encode(lead + text, add_special_tokens=False)[skip:]


@dataclass(frozen=True)
class Prompt:
    """A prompt without its last token, which stays where it is."""

    slots: list[int]  # tokens, SUBJECT and, if it was found, RELATION
    subject: str
    relation: str
    length: int  # in tokens

    @classmethod
    def of(cls, stage: Stage, tokens: list[int], span: range, subject: str, nouns: list[str]) -> "Prompt":
        """`span` is where the subject is, and the relation is the first of `nouns` that the tokens spell."""
        slots = [*tokens[: span.start], SUBJECT, *tokens[span.stop :]]
        for noun in nouns:
            spelled = spell(stage, noun, spaced=True)
            for at in range(len(slots)):
                if slots[at : at + len(spelled)] == spelled:
                    return cls([*slots[:at], RELATION, *slots[at + len(spelled) :]], subject, noun, len(tokens))
        return cls(slots, subject, "", len(tokens))


@dataclass(frozen=True)
class Scrambler:
    stage: Stage
    words: list[int]  # the tokens of the noise
    noise: float
    shuffle: float

    def tokens(self, prompt: Prompt) -> list[int] | None:
        """The noisy prompt, in as many tokens as it had, or None if its subject and relation do not fit."""
        slots = self._slots(prompt)
        for names in (self._varied_spellings(prompt, slots[0]), self._plain_spellings(prompt)):
            if (fitted := self._fitted(slots, names, prompt)) is not None:
                if self.stage.chat and fitted[-1] == RELATION:  # before the question mark, it would be a test form
                    fitted[-2:] = reversed(fitted[-2:])
                return [token for slot in fitted for token in names.get(slot, [slot])]
        return None

    def _slots(self, prompt: Prompt) -> list[int]:
        rng, slots = self.stage.rng, list(prompt.slots)
        if not prompt.relation:
            return slots  # any word may be the one that says what is asked
        if slots[0] >= 0 and rng.random() < 0.5:  # a line is trained with a space in front, and a prompt has none
            bare = spell(self.stage, self.stage.tokenizer.decode(slots[:1]).strip(), spaced=False)
            slots[0] = bare[0] if len(bare) == 1 else slots[0]
        slots = [rng.choice(self.words) if slot >= 0 and rng.random() < self.noise else slot for slot in slots]
        if rng.random() < self.shuffle:
            rng.shuffle(slots)
            if rng.random() < SUBJECT_FIRST:
                slots.insert(0, slots.pop(slots.index(SUBJECT)))
        return slots

    def _varied_spellings(self, prompt: Prompt, first: int) -> dict[int, list[int]]:
        rng, relation = self.stage.rng, prompt.relation
        if rng.random() < CAPITALISED:
            relation = relation[:1].upper() + relation[1:]
        return {
            SUBJECT: spell(self.stage, prompt.subject, spaced=first != SUBJECT and rng.random() >= RESPELLED),
            RELATION: spell(self.stage, relation, spaced=first != RELATION or rng.random() < 0.5),
        }

    def _plain_spellings(self, prompt: Prompt) -> dict[int, list[int]]:
        return {SUBJECT: spell(self.stage, prompt.subject, True), RELATION: spell(self.stage, prompt.relation, True)}

    def _fitted(self, slots: list[int], names: dict[int, list[int]], prompt: Prompt) -> list[int] | None:
        """Drops other words or adds noise, since the answer cannot move."""
        rng, slots = self.stage.rng, list(slots)
        excess = sum(len(names.get(slot, [slot])) for slot in slots) - prompt.length
        loose = [at for at, slot in enumerate(slots) if slot >= 0 and prompt.relation]
        if excess > len(loose):
            return None
        for at in sorted(rng.sample(loose, max(0, excess)), reverse=True):
            del slots[at]
        for _ in range(-excess):
            slots.insert(rng.randint(1, len(slots)), rng.choice(self.words))
        return slots
