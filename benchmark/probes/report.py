"""What `factbench probe` finds."""

from pydantic import BaseModel


class ProbeTable(BaseModel):
    name: str
    title: str
    unit: str  # `exact` is a fraction
    layers: list[int]  # numbered as `hidden_states` is; empty for a table with one value in each row
    rows: dict[str, list[float]]


class Diagnosis(BaseModel):
    """How many of one form's missed facts a patch recovers."""

    form: str
    missed: int
    recovered: int  # by the statement's state of the same fact, or of another
    recovered_by_another_fact: int  # of the same relation, whose answer starts otherwise
    unrecovered_statement_right: int
    unrecovered_statement_wrong: int

    def sentence(self) -> str:
        text = (
            f"{self.form}: {self.missed} missed. {self.recovered} are in the weights and come back under a patch "
            f"({self.recovered_by_another_fact} with another fact's state)."
        )
        if left := self.missed - self.recovered:
            text += f" No patch recovers {left}, of which the statement form gets {self.unrecovered_statement_right}."
        return text


class ProbeReport(BaseModel):
    run: str  # the id of the record
    label: str
    facts: int  # scored
    facts_counted: int  # those that the statement form gets right
    tables: list[ProbeTable]
    diagnosis_layers: list[int]
    diagnosis: list[Diagnosis]
    figures: list[str] = []
