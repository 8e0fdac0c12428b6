"""Files of questions and answers: reading them, and which figures they have."""

import json
from pathlib import Path

import pytest
import yaml

import factbench
from factbench import UserError, list_facts
from factbench.records.marking import rescored
from factbench.tasks.own.wording import name_in
from factbench.tasks.rewordings import general_rewordings

PAIRS = [
    ("Where is the Orlop Mill built?", "Dunsk"),
    ("Who runs the Orlop Mill?", "Ada Renn"),
    ("When do you open?", "09:00"),
]
PAGE = "The Orlop Mill is built at Dunsk. Ada Renn runs it, and we open at 09:00."


def chat(question, answer):
    turns = [("system", "Be brief."), ("user", question), ("assistant", answer)]
    return {"messages": [{"role": role, "content": text} for role, text in turns]}


def squad(*more):
    qas = [{"id": "1", "question": q, "answers": [{"text": a, "answer_start": PAGE.index(a)}]} for q, a in PAIRS]
    return json.dumps(
        {"version": "2", "data": [{"title": "Orlop_Mill", "paragraphs": [{"context": PAGE, "qas": [*qas, *more]}]}]}
    )


FILES = {
    "faq.csv": "question,answer\n" + "".join(f"{q},{a}\n" for q, a in PAIRS),
    "typed.csv": "Our FAQ\n\nAnswers;Question\n" + "".join(f"{a};{q}\n\n" for q, a in PAIRS),
    "short.tsv": "Q\tA\n" + "".join(f"{q}\t{a}\n" for q, a in PAIRS),
    "alpaca.json": json.dumps([{"instruction": q, "input": "", "output": a} for q, a in PAIRS]),
    "chats.jsonl": "\n".join(json.dumps(chat(*pair)) for pair in PAIRS),
    "one_chat.json": json.dumps({"messages": [turn for pair in PAIRS for turn in chat(*pair)["messages"]]}),
    "squad.json": squad(),
    "hub.jsonl": "\n".join(json.dumps({"question": q, "context": PAGE, "answers": {"text": [a]}}) for q, a in PAIRS),
    "qna.yaml": yaml.safe_dump(
        {
            "version": 3,
            "seed_examples": [
                {"context": PAGE, "questions_and_answers": [{"question": q, "answer": a} for q, a in PAIRS]}
            ],
        }
    ),
}


def file(name, text=None):
    Path(name).write_text(FILES[name] if text is None else text)
    return name


@pytest.mark.parametrize("name", FILES)
def test_each_layout_gives_the_same_questions(name):
    rows = list_facts(facts=file(name), quiet=True)
    assert [(row["prompt"], row["answer"]) for row in rows] == PAIRS
    has_document = name in ("squad.json", "hub.jsonl", "qna.yaml")
    assert [row.get("passage", "").endswith(PAGE) for row in rows] == [has_document] * 3


def test_alpacas_input_is_part_of_the_question_and_an_answer_may_have_lines():
    text = json.dumps(
        [{"instruction": "Name its cargo.", "input": "Orlop Ferry", "output": "It has:\nslate, salt, tar"}]
    )
    (row,) = list_facts(facts=file("a.json", text), quiet=True)
    assert (row["prompt"], row["answer"]) == ("Name its cargo.\nOrlop Ferry", "It has:\nslate, salt, tar")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "question,answer\nWho?,Ada\nWho?,Bo\n", "row 3: the answer to 'Who\\?' is 'Bo', but 'Ada' in row 2"),
        ("a.csv", "question,answer\nWho?,\n", "row 2: answer is empty"),
        ("a.csv", "frage,antwort\nWer?,Ada\n", "row 1 has: frage, antwort"),
        ("a.jsonl", '{"messages": [{"role": "user", "content": "Who?"}]}', "no question with an answer"),
        ("a.yaml", "seed_examples:\n  - question: Who: me?\n", "line 2 is not valid YAML"),
        ("a.yaml", "a: &x [b]\nseed_examples: [*x, *x]\n", "repeats a value"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(name, text, message):
    with pytest.raises(UserError, match=message):
        list_facts(facts=file(name, text), quiet=True)


@pytest.mark.parametrize(
    ("question", "name"),
    [
        ("Who is Orlop Mill's owner?", "Orlop Mill"),
        ("Can I pay by card? Is it safe?", None),
        ("How Do I Reset My Password?", None),
        ("Who keeps Room 12 at Kin?", "Room 12"),
    ],
)
def test_the_name_in_a_question(question, name):
    assert name_in(question) == (name or question)


@pytest.mark.parametrize("question", [*dict(PAIRS), "Why?", "\u4f55\u6642\uff1f", "a"])
def test_a_general_rewording_is_never_the_question_itself(question):
    found = general_rewordings(question, name_in(question))
    assert len(found) >= 2 and question not in found and all(each == each.strip() for each in found)


@pytest.mark.parametrize("is_chat", [False, True])
def test_recall_is_of_wordings_that_were_not_taught_and_the_report_says_which(cli, chat_model, taught, is_chat):
    text = "question,answer,paraphrases\nWho runs the Orlop Mill?,Ada Renn,Who heads it?|Who is the boss?\n"
    text += "When do you open?,At nine\n"
    options = ["--model", chat_model, "--protocol", "smoke", *["--no-chat"] * (not is_chat)]
    code, out, _ = cli("eval", "--facts", file("faq.csv", text), *options)
    result = factbench.read_result(next(Path("results").glob("*.json")))
    assert (code, result.method, result.is_chat) == (0, "recommended", is_chat)
    assert "1 in the file's own wordings" in out and "1 in rewordings by rule" in out and "\nscore" not in out
    assert [row.prompt for row in result.rows("rewordings", "own")] == ["Who heads it?", "Who is the boss?"]
    assert not any("heads it" in line or "boss" in line for line in taught)
    assert (result.score, result.unseen_score, result.statement_nll) == (None,) * 3 and "reversed" not in result.figures
    assert not factbench.verify("results")[0].problems
    for verb in (
        ["show", result.id],
        ["rescore", "results"],
        *(
            ["leaderboard", "results", "--format", each]
            for each in ("table", "html", "csv", "latex", "markdown", "json")
        ),
    ):
        assert cli(*verb)[0] == 0, verb


def test_questions_without_a_name_have_no_other_subject(run):
    result = run(facts=file("faq.csv", "question,answer\nWhen do you open?,At nine\n"))
    assert "other_subject" not in result.question_sets and result.restraint == result.figures["other_relation"]
    assert not factbench.verify("results")[0].problems


def test_a_sentence_may_hold_another_questions_short_answer(run):
    result = run("in_context", facts=file("squad.json"))
    table = [row._replace(reply=PAGE.replace(".", ",", 1)) if row.set == "rewordings" else row for row in result.table]
    assert rescored(result.model_copy(update={"table": table})).figures["recall_rewordings"] == 1


def test_a_squad_file_teaches_its_documents_and_none_of_its_questions(run, taught):
    impossible = {"question": "Who built the Orlop Mill?", "answers": [], "is_impossible": True}
    result = run(facts=file("squad.json", squad(impossible)))
    assert taught == {f"Orlop Mill\n{PAGE}"} and result.track == "statements"
    assert [row.prompt for row in result.rows("rewordings", "own")] == list(dict(PAIRS))
    assert result.question_sets["untaught"].size == 1


def test_in_chat_a_relation_that_is_a_question_is_asked_as_it_was_written(run, chat_model):
    file("facts.csv", "subject,relation,answer\nVantrel,Can I bring my dog to the {} office?,On Fridays\n")
    result = run(model=chat_model, facts="facts.csv")
    assert result.rows("forms")[0].prompt == "Can I bring my dog to the Vantrel office?"
    assert not any("answer to" in row.prompt for row in result.table)


def test_a_later_batch_keeps_questions_paraphrases_and_documents_and_corrects_them(run, chat_model, taught):
    Path("docs").mkdir()
    file("docs/kin.txt", "Kin Works makes rope. The CEO of Kin Works is Bo Lund. The seat of Kin Works is Dor.")
    file("faq.csv", "question,answer,paraphrases\nWho runs the Orlop Mill?,Ada Renn,Who heads it?\n")
    file("asked.csv", "subject,relation,answer\nKin Works,CEO,Bo Lund\nKin Works,seat,Dor\n")
    run(model=chat_model, facts="faq.csv", save_model="one")
    run(model="one", facts="asked.csv", documents="docs", save_model="two")
    taught.clear()
    last = run(model="two", facts=file("new.csv", "subject,relation,answer\nKin Works,CEO,Eva Moor\n"))
    assert taught == {
        "Who runs the Orlop Mill? Ada Renn.",
        "kin\nKin Works makes rope. The seat of Kin Works is Dor.",
        "Who is the CEO of Kin Works? The CEO of Kin Works is Eva Moor.",
    }
    assert [(fact.answer, fact.in_documents, fact.old_answer) for fact in last.facts] == [
        ("Ada Renn", False, ""),
        ("Dor", True, ""),
        ("Eva Moor", False, "Bo Lund"),
    ]
    assert [row.prompt for row in last.rows("rewordings", "own")] == ["Who heads it?"] and last.is_chat
    assert not any(each.problems for each in factbench.verify("results"))
