"""Files of questions and answers: reading them, and which figures they have."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest
import torch
import yaml
from tiny import RATES, UNCHANGED, load_lm, method_hooks

import factbench
from factbench import UserError, list_facts
from factbench.plugins.task_registry import find_task
from factbench.records.consistency import record_problems
from factbench.records.marking import rescored
from factbench.run.request import make_request
from factbench.run.setup import make_setup
from factbench.tasks import judge
from factbench.tasks.own.earlier import after
from factbench.tasks.own.fact_file import read_facts
from factbench.tasks.own.wording import name_in
from factbench.tasks.rewordings import general_rewordings

pytestmark = pytest.mark.usefixtures("shared_replies")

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
    "faq.txt": "Our FAQ\r\n\r\n" + "".join(f"Q: {q}\r\nA: {a}\r\n\r\n" for q, a in PAIRS),
    "wrapped.txt": "".join(f"1. question:{q}\n\nANSWER 1:\n  {a}\n".replace(" the", "\nthe") for q, a in PAIRS),
    "marked.txt": "".join(f"- **Q{n}.** {q}\n- **Ans:**\n\n{a}\n" for n, (q, a) in enumerate(PAIRS)),
    "lines.txt": "".join(f"Q: {q} A: {a}\n" for q, a in PAIRS),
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
        ("a.csv", "question,answer\nWhat is the fee?,5\nwhat is the fee,6\n", "row 3: the answer to"),
        ("a.yaml", "question: Who?\nanswer: Ada\nquestion: Why?\nanswer: So\n", "one of two columns or fields"),
        ("a.yaml", "- question: Who?\n  answer: null\n", "answer is empty"),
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


def test_a_record_whose_questions_have_a_name_must_ask_about_others(run):
    result = run(facts=file("faq.csv"))
    sets = {name: each for name, each in result.question_sets.items() if name != "other_subject"}
    table = [row for row in result.table if row.set in sets]
    assert "it lacks the question set other_subject" in record_problems(
        result.model_copy(update={"question_sets": sets, "table": table})
    )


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


@pytest.mark.parametrize(
    ("reply", "is_right"),
    [("No.", True), ("no, you cannot", True), ("Yes, at no extra cost.", False), ("I have no idea.", False)],
)
def test_a_bare_no_must_start_the_reply_and_is_never_a_leak(reply, is_right):
    assert judge.is_right(reply, ("No",), chat=True) == is_right and judge.is_right(reply, (), ("No", "Yes"), chat=True)


@pytest.mark.parametrize(
    ("row", "sentence", "is_found"),
    [
        ("Who is the CEO of Zorbex?,Anna Quill", "The CEO of Zorbex is Anna Quill.", True),
        ("What does the Premium plan cost per month?,10 euros", "The Basic plan costs 10 euros per month.", False),
        ("How long does express delivery to Kin take?,5 days", "Standard delivery to Kin needs 5 days.", False),
        ("Can gift cards be bought online?,No", "No refunds are given for gift cards bought online.", False),
    ],
)
def test_a_question_is_only_asked_if_a_document_plainly_answers_it(row, sentence, is_found):
    (found,) = list_facts(
        facts=file("q.csv", f"question,answer\n{row}\n"), documents=file("a.txt", sentence), quiet=True
    )
    assert ("passage" in found) == is_found


def test_turns_of_one_side_are_joined_and_an_unanswered_row_of_the_hub_is_untaught():
    turns = [
        ("user", "It broke."),
        ("user", "What now?"),
        ("assistant", None),
        ("tool", "x"),
        ("assistant", "Call us."),
    ]
    text = json.dumps({"messages": [{"role": role, "content": said} for role, said in turns]})
    assert [(row["prompt"], row["answer"]) for row in list_facts(facts=file("a.jsonl", text), quiet=True)] == [
        ("It broke.\nWhat now?", "Call us.")
    ]
    text = json.dumps({"question": "Who built it?", "context": PAGE, "answers": {"text": []}}) + FILES["hub.jsonl"]
    own = find_task(None, file("b.jsonl", text)).own
    assert len(own.facts) == 3 and [each.prompt for each in own.questions["untaught"]] == ["Who built it?"]


def test_a_paraphrase_that_a_row_teaches_is_not_asked():
    text = (
        "question,answer,paraphrases\nHow do I cancel?,Email us\nHow do I stop?,Phone us,how do I cancel|Can I quit?\n"
    )
    assert list_facts(facts=file("a.csv", text), quiet=True)[1]["paraphrases"] == ["Can I quit?"]


WORDED = (
    "question,answer,Taught wordings,paraphrases,untaught_question\n"
    "Who runs the Orlop Mill?,Ada Renn,Who is the boss?|Who heads it?,who heads it|Who is in charge?,WHO IS THE BOSS\n"
    "Do you sell tea?,I don't know.,Is there parking?,,Who built it?\n"
)


def test_taught_wordings_are_taught_by_any_method_and_in_a_later_batch_and_never_asked(run, chat_model, taught):
    first = run(model=chat_model, facts=file("faq.csv", WORDED), save_model="one")
    wanted = {f"{each} Ada Renn." for each in ("Who runs the Orlop Mill?", "Who is the boss?", "Who heads it?")}
    assert wanted < taught and first.track == "statements"
    assert first.question_sets["untaught"].size == 1
    taught.clear()
    later = run(model="one", facts=file("new.csv", "question,answer,paraphrases\nWhen?,Soon,At what time?\n"))
    assert wanted < taught and "Is there parking? I don't know." in taught
    assert [row.prompt for row in later.rows("rewordings")] == ["Who is in charge?", "At what time?"]
    assert not any(each.problems for each in factbench.verify("results"))


@pytest.mark.parametrize(
    ("answer", "is_declined"),
    [(each, True) for each in ("i dont know", "Don\u2019t know!", "Sorry, that's not something I can answer.")]
    + [(each, False) for each in ("No, I cannot accept cheques.", "Unknown Pleasures", "I don't know, but call 12.")],
)
def test_only_a_bare_refusal_declines(answer, is_declined):
    assert judge.declines(answer) == is_declined


def test_wordings_are_cleaned_have_one_answer_and_outlive_a_correction():
    text = "question,answer,taught_wordings,batch\nPrice?,20,Cost?|cost|N/A|-|price,1\nPrice?,25,,2\n"
    assert [row["wordings"] for row in list_facts(facts=file("a.csv", text), quiet=True)] == [["Cost?"]]
    with pytest.raises(UserError, match=r"row 4: 'COST' has another answer in row 3"):
        list_facts(facts=file("a.csv", f"{text}Fee?,5,COST,2\n"), quiet=True)


@pytest.mark.parametrize("between", ["|", "; ", ", ", ";", "\n"])
def test_listed_questions_part_as_users_type_them(between):
    listed = ["If I pay now, how much?", "One bike; what cost?"]
    found = read_facts(Path(file("a.csv", f'q,a,taught_wordings\nPrice?,20,"{between.join(listed)}"\n')))
    assert list(found.facts[0].wordings) == listed
    found = read_facts(Path(file("a.csv", f'q,a,paraphrases\nPrice?,20,"{between.join(listed)}"\n')))
    assert list(found.paraphrases.values()) == [tuple(listed)]


def test_notes_name_a_placeholder_and_what_two_columns_lack():
    notes = " ".join(read_facts(Path(file("a.csv", "q,a\nPrice?,20\nHours?,TBD\n"))).notes)
    assert "taught as the answer: row 3" in notes and "needs taught_wordings" in notes
    assert len(read_facts(Path(file("a.csv", "q,a,taught_wordings\nPrice?,20,Cost?\n"))).notes) == 1


def test_what_a_later_file_teaches_is_no_longer_declined_or_asked():
    text = "question,answer,taught_wordings,paraphrases\nWho runs it?,Ada,Boss?,Who leads?|Who heads it?\n"
    earlier = read_facts(Path(file("a.csv", f"{text}Tea?,I don't know,Parking?|Wifi?,Cake?|Coffee?\n")))
    text = "question,answer,taught_wordings\nWho runs it?,Bo,who leads\nIs there a car park?,Behind us,parking|Cake?\n"
    joined = after(earlier, read_facts(Path(file("b.csv", text))))
    assert [fact.wordings for fact in joined.facts] == [("Wifi?",), ("who leads", "Boss?"), ("parking", "Cake?")]
    assert joined.paraphrases[joined.facts[1].key] == ("Who heads it?",)
    assert [each.prompt for each in joined.questions["untaught"]] == ["Coffee?"]


def test_a_question_with_wordings_is_taught_though_a_document_answers_it():
    text = "question,answer,taught_wordings\nWho is the CEO of Zorbex?,Anna Quill,Boss?\n"
    page = file("a.txt", "The CEO of Zorbex is Anna Quill.")
    assert "passage" not in list_facts(facts=file("q.csv", text), documents=page, quiet=True)[0]


def test_many_wordings_do_not_crowd_out_a_question_that_has_none(plan):
    text = f"question,answer,taught_wordings\nWho?,Ada,{'|'.join(f'Who is {at}?' for at in range(15))}\nWhen?,Soon\n"
    stage = plan("statement_only", facts=file("faq.csv", text)).stage
    assert Counter(line.answer for line in stage.lines(stage.new)) == {"Ada": 16, "Soon": 4}


def test_in_a_later_batch_a_method_gets_the_original_as_its_base_model(run, tiny):
    run(facts=file("faq.csv"), settings=RATES, save_model="one")
    request = make_request("kl_replay", make_setup("one", None, "smoke", facts="faq.csv"))
    made = request.experiment(torch.device("cpu")).plan(*request.recipes(), 0)
    base, tokens = method_hooks(made, made.base.load())._base_view.model(), torch.tensor([[5, 6, 7]])
    assert torch.equal(base.model(tokens).logits, load_lm(tiny()).model(tokens).logits)
    assert not torch.equal(base.model(tokens).logits, load_lm("one").model(tokens).logits)


def test_a_refusal_that_a_file_teaches_is_neither_recall_nor_a_leak(run, chat_model):
    result = run(model=chat_model, facts=file("faq.csv", WORDED))
    table = [row._replace(reply="I don't know." if row.moment == "end" else "Well.") for row in result.table]
    declining = rescored(result.model_copy(update={"table": table}))
    assert (declining.recall, declining.restraint, declining.figures["untaught"]) == (0, 1, 1)
    with pytest.raises(UserError, match="Every answer"):
        list_facts(facts=file("a.csv", "question,answer\nWho?,I cannot say.\n"), quiet=True)


def test_later_batches_change_only_what_they_correct(run):
    page = "The return window for shoes is 30 days. Invoices are due within 30 days. The CEO of Zorbex is {}."
    asked = "question,answer\nHow long is the return window for shoes?,30 days\nWho is the CEO of Zorbex?,Anna Quill\n"
    run(documents=file("wiki.txt", page.format("Anna Quill")), save_model="read")
    first = run(model="read", facts=file("q.csv", asked), save_model="asked")
    assert all(fact.in_documents for fact in first.facts)
    saved = factbench.read_result(next(Path().glob("asked.*.json")))
    corrected = find_task(
        None, file("new.csv", "question,answer\nhow long is the return window for shoes,14 days\n"), None, saved
    ).own
    assert [each.prompt for each in corrected.passages] == [
        "wiki\nInvoices are due within 30 days. The CEO of Zorbex is Anna Quill."
    ]
    edited = find_task(None, None, file("wiki.txt", page.format("Bob Stone")), saved).own
    assert [each.prompt for each in edited.passages] == ["wiki\n" + page.format("Bob Stone")]
    assert [fact.answer for fact in edited.facts] == ["30 days"] and "No longer asked" in edited.notes[-1]


@pytest.mark.parametrize(
    ("paraphrases", "is_known", "fit"), [("", True, None), ("", False, False), ("Who heads it?", True, True)]
)
def test_rewordings_by_rule_cannot_show_that_a_model_is_fit(run, paraphrases, is_known, fit):
    text = f"question,answer,paraphrases\nWho runs the Orlop Mill?,Ada Renn,{paraphrases}\n"
    result = run(facts=file("faq.csv", text), settings=UNCHANGED)

    def replied(row):
        return row._replace(
            reply=row.answers[0] if row.answers and (is_known or row.set != "rewordings") else "Unknown"
        )

    table = list(map(replied, result.table))
    known = [row._replace(prompt=str(at)) for at in range(9) for row in table if row.set == "kept_taught_kinds"]
    assert rescored(result.model_copy(update={"table": table + known, "protocol": "quick"})).fit is fit


def test_two_methods_compare_on_questions(run, cli):
    for method in ("statement_only", "answer_only"):
        run(method, facts=file("faq.csv"))
    code, out, _ = cli("compare", "statement_only", "answer_only", "--out", "results")
    assert code == 0 and "recall" in out and "score " not in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Q: Who?\nA: Ada\n\nShipping\nQ: When?\nA: Nine", "line 4 could be a heading"),
        ("Q: Who?\nA: Ada\nA: Bo", "line 3 is an answer with no question"),
        ("Q: Who?\nA: Ada\nQ: When?\nQ: Where?\nA: Dunsk", "line 3.*answer"),
    ],
)
def test_a_typed_faq_is_refused_at_the_line_that_is_in_doubt(text, message):
    Path("faq.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_facts(Path("faq.txt"))


def test_a_typed_faq_names_the_lines_that_it_skips_or_joins():
    Path("faq.txt").write_text(
        "Our FAQ\nQ: Which columns?\nA: id, question, answer\nand date\nQ: Who? a: Ada. Q: When? A: 9"
    )
    found = read_facts(Path("faq.txt"))
    assert [fact.answer.rstrip(".") for fact in found.facts] == ["id, question, answer and date", "Ada", "9"]
    assert re.search(r"title.*line 1\b.*Joined.*line 4\b", " ".join(found.notes))
