"""The page, in a browser. Most tests share one loaded page, and each moves it to the address that it needs."""

import math
import re
import shutil
from itertools import combinations
from urllib.parse import urlencode

import pytest
from records import store_entry

import factbench
from factbench.leaderboard.comparison import compare_entries
from factbench.leaderboard.trials import trials_file
from factbench.records.verdict import judge_fitness

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
REPOSITORY = "https://example.org/factbench"
OLD = "capitals, quick, benchmark version 1"
CROWD = [f"crowd_{number}" for number in range(10)]
MAIN, TWIN = "pythia-410m", "twin noise=0.4"
TWIN_CODE = f'"Holds the filler."\nclass Twin(Method):\n    noise: float = 0  # how often {MARKUP}\n'
PHONE, TABLET, DESKTOP = 390, 834, 1280
GO_TO = """(address) => {
    history.pushState(null, "", address);
    document.activeElement.blur();
    drawnWidth = innerWidth;
    drawAll();
    scrollTo(0, 0);
}"""
IS_UNCOVERED = """(node = document.activeElement) => {
    const { x, width, top, bottom } = node.getClientRects()[0];
    return [top + 2, bottom - 2].every((y) => node.contains(document.elementFromPoint(x + width / 2, y)));
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")

    def store(method="statement_only", seeds=range(5), **options):
        return store_entry(folder, method, seeds, version=3, **options)

    store(rate=0.2, rates={"list": 0.9, "colon": 0})
    store("shift", rate=0.6, rates={"list": 0.5}, kept=0.6, seen_forms=["statement", "list"], code='"Moves a state."')
    ours, *_ = store("subject_anchor", [0], rate=0.9, restraint=0.2, loss=4.2)
    (trials := trials_file(folder, factbench.read_result(ours))).parent.mkdir()
    trials.write_text("17")
    store(MARKUP, [0], rates={"list": 0}, code=f"'''{MARKUP} '''\n")
    store(seeds=[0], model="bigger", tokenizer="b", known=10)
    store("rewrite", [0], track="open")
    # The twin is a little higher, but its loss makes it unfit.
    alike = {"task": "profiles", "model": MAIN, "luck": "same", "kept": 0.95}
    store(rate=0.805, loss=4.3, rate_factor=2, searched=True, **alike)
    store("twin", rate=0.8055, loss=4.6, fields={"noise": 0.4}, code=TWIN_CODE, rate_factor=0.5, **alike)
    store(seeds=[0], task="profiles", known=10)
    for place, name in enumerate(CROWD):  # the first two coincide, and all cost the same
        store_entry(folder, name, [0], rate=0.3 + max(place, 1) / 100, luck="same")
    return folder


@pytest.fixture(scope="module")
def found(folder):
    return factbench.standings(folder)


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser.new_page(has_touch=True, permissions=["clipboard-read", "clipboard-write"])


@pytest.fixture(scope="module")
def built(found, tmp_path_factory):
    file = tmp_path_factory.mktemp("page") / "board.html"
    file.write_text(found.render("html", repository=REPOSITORY), encoding="utf-8")
    return file


@pytest.fixture
def visit(tab, built):
    """visit(width, recall_view="cost") opens the page. Nothing may go wrong in it, and it may ask for nothing."""
    problems = []
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: problems.append(message.text),
        "request": lambda request: request.is_navigation_request() or problems.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_page(width=DESKTOP, file=built, load=False, **view):
        address = f"{file.as_uri()}?{urlencode({key.replace('_', '.'): each for key, each in view.items()}, True)}"
        is_loaded = not load and tab.url.startswith(file.as_uri())
        if not is_loaded:
            tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        if is_loaded:
            tab.evaluate(GO_TO, address)  # loading takes most of a test's time
        else:
            tab.goto(address)
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


def methods(page, table="#recall .ranking"):
    return page.locator(f"{table} .entry .name code").all_inner_texts()


def compared(found, a, b):
    return compare_entries(found.entries, a, b)[0]


def advice_if(page, change):
    """The advice after a change to a copy of the main model's rows, which is quicker than building another page."""
    script = f"""(model) => {{
        const board = DATA.boards.find((each) => each.task === "profiles");
        const rows = structuredClone(board.entries.filter((row) => row.model === model));
        {change};
        return html("p", {{}}, advice({{ board, model, entries: rows }})).textContent;
    }}"""
    return page.evaluate(script, MAIN)


def is_uncovered(locator):
    return locator.evaluate(IS_UNCOVERED)


def press(page, name, section="#recall"):
    page.locator(section).get_by_role("button", name=name).first.click()


def test_it_opens_with_a_fact_its_forms_and_the_replies_in_the_record(visit, folder, found):
    page = visit(example_model="pythia-70m", example_right="shift")
    for _ in range(2):
        subject, answer = re.fullmatch(r"The capital of (\w+) is (\w+)\.", page.inner_text("#example q")).groups()
        for column, method in enumerate(["statement_only", "shift"], start=2):
            records = map(factbench.read_result, folder.glob(f"{method}--pythia-70m--seed0*"))
            (record,) = [each for each in records if each.task == "capitals"]
            rows = [row for row in record.replies("forms") if row["subject"] == subject]
            rows.sort(key=lambda row: list(record.forms).index(row["form"]))
            cells = page.locator(f"#example tbody:first-of-type td:nth-child({column})").all_inner_texts()
            assert [cell.split("\n")[:2] for cell in cells] == [["✗✓"[row["exact"]], row["reply"]] for row in rows]
        assert len(rows) == 8 and all(row["prompt"] in page.inner_text("#example") for row in rows)
        press(page, "Another fact", "#example")
        assert answer not in page.inner_text("#example q")
    assert {"Restraint", "Kept"} <= set(page.inner_text("#example").split())
    shift = next(row for row in found.boards[0].entries if row.method == "shift")
    beside_kept = page.locator("#example tbody:last-of-type td:last-child small").inner_text()
    assert beside_kept == f"{100 * shift.figures['kept_taught_kinds']:.0f}%"
    assert page.locator("#example thead .tag").all_inner_texts() == ["not fit to use"] * 2


def test_it_explains_its_methods_its_terms_and_its_leads(visit, found):
    page = visit()
    assert methods(page) == ["shift", "statement_only", "subject_anchor", MARKUP]
    assert methods(page, "#fitness .ranking") == [TWIN, "statement_only"]
    assert "Moves a state." in page.inner_text("#recall .ranking")
    assert page.locator("#recall .ranking .tag.ours").all_inner_texts() == ["ours · 17 trials"]
    for section, figure, a, b, word in [
        ("#recall", "score", "shift", "statement_only", "is significant"),
        ("#fitness", "overall", TWIN, "statement_only", "is not significant"),
    ]:
        lead = compared(found, a, b).differences[figure]
        sentence = f"{100 * lead.difference:.1f} points over {b} {word} (95% interval {100 * lead.low:.1f} to "
        assert sentence in page.inner_text(f"{section} .leaders")
    assert "subject_anchor is higher, but unranked" in page.inner_text("#recall .leaders")
    assert f"noise=0.4: how often {MARKUP}" in page.inner_text("#fitness .about") and not page.locator("img").count()
    page.locator("#fitness .about .term", has_text="filler").click()
    assert "Ordinary text" in page.inner_text("#meaning") and is_uncovered(page.locator("#meaning dd"))
    page.keyboard.press("Escape")
    assert "Ranks are by overall" in page.inner_text("#fitness .legend")
    assert re.search(r"five_form: \w", page.inner_text("#reported .legend"))
    assert all(term in page.inner_text("#terms") for term in ("quick", "track", "self-reported", "loss change"))
    links = set(page.eval_on_selector_all("a", "links => links.map((link) => link.getAttribute('href'))"))
    assert {
        "https://arxiv.org/abs/2610.03251",
        "#submit",
        "#reported",
        f"{REPOSITORY}/blob/HEAD/CONTRIBUTING.md",
    } <= links
    assert "as reported by" in page.inner_text("#reported") and "twice the budget" in page.inner_text("#reported")


def test_it_opens_on_the_main_model_and_says_which_method_to_use(visit, found):
    page = visit(PHONE)
    assert page.inner_text("#fitness .controls [aria-pressed=true]").startswith(MAIN)
    assert is_uncovered(page.locator("#answer b").first)
    for text in (page.inner_text("#answer"), page.inner_text(".advice")):
        assert f"Use statement_only. It is the only ranked entry that leaves {MAIN} fit to use" in text
        assert f"{TWIN} stands higher" in text and "reaches below it for recall." in text
    assert page.locator("#fitness .fitness").all_inner_texts() == [
        "not fit to use its loss on other text is up by 0.60 nats.",
        "fit to use as far as these questions show.",
    ]
    (shift,) = [entry for entry in found.entries if entry.method == "shift"]
    reasons = "; ".join(judge_fitness([factbench.read_result(run.file) for run in shift.counted])[1])
    assert "it has lost" in reasons and reasons in page.inner_text("#recall .fitness")
    assert f"It is not fit to use: {reasons}" in page.inner_text("#recall .leaders")

    for change, advice in [
        ("rows[1].rank = null", "The best evidence is for statement_only. It has no rank, but on 5 seeds it leaves"),
        ("rows[1].fit = null", f"None of the 2 entries here is shown to leave {MAIN} fit to use."),
        ("rows[1].fit = false", f"leaves {MAIN} fit to use. The highest ranked, {TWIN}, is not fit to use: its loss"),
        ("rows[1].ours = true", "We designed statement_only ourselves."),
    ]:
        assert advice in advice_if(page, change)
    assert page.evaluate("[null, 0.3].map(signed)") == ["\N{EN DASH}", "+0.30"]  # a reference may have no loss change

    opens_on = "rows => usualModel(rows.map(([model, kept]) => ({ model, kept, rank: 1 })))"
    models = [["tiny", None], ["tiny", None], ["small", 0.9], ["large", 0.5], ["huge", None]]
    assert [page.evaluate(opens_on, rows) for rows in (models, [[MAIN, 0.1], *models])] == ["large", MAIN]


def test_the_tables_show_the_boards_figures_and_no_time(visit, found):
    page = visit(recall_view="forms", fitness_view="models")
    for section, task in (("#recall", "capitals"), ("#fitness", "profiles")):
        board = next(board for board in found.boards if board.task == task)
        row = next(row for row in board.entries if row.rank)
        titles = page.locator(f"{section} .ranking thead button").all_inner_texts()
        cells = page.locator(f"{section} .ranking .entry").first.locator("th, td").all_inner_texts()
        shown = dict(zip(titles, cells, strict=True))
        assert titles[2] == board.ranked_by and "time" not in titles
        for name in (board.ranked_by, "recall", "restraint", "kept"):
            assert re.findall(r"\d+\.\d", shown[name]) == [
                f"{100 * x:.1f}" for x in (row.figure(name), *row.interval(name))
            ]
    shift = next(row for row in found.boards[0].entries if row.method == "shift")
    assert page.locator("#recall .grid .entry").nth(0).locator("td").all_inner_texts() == [
        f"{'*' * (form == 'list')}{100 * share:.1f}" for form, share in shift.forms.items()
    ]
    assert page.inner_text("#fitness .grid").count("†") == 1  # the model without kept


def test_on_a_phone_every_point_has_a_letter_and_names_itself_by_key_hover_tap_and_keyboard(visit):
    page = visit(PHONE, recall_board=OLD, recall_view="cost")
    assert "Superseded" in page.inner_text("#recall .warning")
    key = dict(text.split() for text in page.locator("#recall .letters button").all_inner_texts())
    page.locator("#recall .letters button").last.click()
    assert sorted(key.values()) == CROWD and page.inner_text("#recall .tip code") == [*key.values()][-1]
    boxes = "nodes => nodes.map((node) => [node.ariaLabel ?? node.textContent, node.getBoundingClientRect().toJSON()])"
    labels = {key[letter]: box for letter, box in page.eval_on_selector_all("#recall .labels text", boxes)}
    assert sorted(labels) == CROWD
    for a, b in combinations(labels.values(), 2):
        assert abs(a["y"] - b["y"]) > 12 or a["right"] < b["left"] or b["right"] < a["left"]
    points, tip = page.eval_on_selector_all("#recall .points circle", boxes), page.locator("#recall .tip")
    for label, box in points:
        letter = labels[label.partition(":")[0]]
        assert math.dist((letter["x"], letter["y"]), (box["x"], box["y"])) < 60
    for label, box in points[::3]:
        for point_at in (page.mouse.move, page.touchscreen.tap):
            page.mouse.move(box["x"], box["y"])
            page.mouse.move(0, 0)
            assert tip.is_hidden()
            point_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            assert label.partition(":")[0] in tip.locator("code").all_inner_texts()
    page.locator("#recall .closer .switches button").last.focus()
    for label, _ in points:
        page.keyboard.press("Tab")
        assert tip.locator("code").first.inner_text() == label.partition(":")[0]


def test_points_stand_at_their_figures_and_one_alone_has_a_whole_axis(visit, found):
    page = visit()
    rows = found.boards[0].by_model()["pythia-70m"].entries
    assert {"shift", "statement_only"} < set(page.locator("#recall .labels text").all_text_contents())
    places = page.eval_on_selector_all(
        "#recall .points circle", "all => all.map((c) => [c.cx, c.cy].map((at) => at.baseVal.value))"
    )
    for axis, figure, sign in ((0, "restraint", 1), (1, "score", -1)):
        slopes = [
            (place[axis] - places[0][axis]) / (row.figure(figure) - rows[0].figure(figure))
            for place, row in list(zip(places, rows, strict=True))[1:]
        ]
        assert slopes == pytest.approx([slopes[0]] * 3, rel=0.01) and sign * slopes[0] > 0
    page.locator("#recall input[type=search]").fill("shift")
    press(page, "Cost")
    ticks = page.locator("#recall [aria-label='x-axis tick label'] text").all_text_contents()
    assert page.locator("#recall .points circle").count() == 1 and ticks[0] == "0" and len(set(ticks)) == len(ticks) > 2


def test_back_reload_and_a_link_restore_the_view(visit):
    page = visit()
    menu, usual = page.locator("#recall .controls select"), methods(page)
    menu.select_option(OLD)
    page.locator("#recall input[type=search]").fill("_1, _2")
    link = page.evaluate("location.href")  # page.url can lag behind the history

    def is_restored():
        return (menu.input_value(), sorted(methods(page))) == (OLD, CROWD[1:3])

    page.goto("about:blank")
    page.go_back()
    assert is_restored()
    page.reload()
    assert is_restored()
    page.go_back()
    assert (menu.input_value(), methods(page)) == ("capitals, quick", usual)
    page.goto(link)
    assert is_restored() and is_uncovered(page.locator("#recall h2"))


def test_a_table_sorts_by_itself_and_says_how(visit):
    page = visit(recall_view="forms")
    by_rank = methods(page)
    press(page, "list", "#recall .grid")
    assert methods(page, "#recall .grid")[2:] == ["shift", MARKUP] and methods(page) == by_rank
    page.keyboard.press("Enter")  # the heading still has the focus
    assert methods(page, "#recall .grid")[:2] == [MARKUP, "shift"]
    assert page.locator("#recall [aria-sort=ascending] button").all_inner_texts() == ["rank", "list"]


def test_two_ticked_methods_are_compared_in_every_part_and_the_ticks_stay_in_reach(visit, found):
    page = visit(PHONE, load=True, recall_sort=["rank", "up"])
    assert is_uncovered(page.locator("#recall h2"))  # a link that has lost its #recall
    for method in ("statement_only", "shift"):
        page.locator(f"#recall [aria-label='Compare {method}']").click()
    comparison = compared(found, "shift", "statement_only")
    lead = comparison.differences["score"]
    assert page.inner_text(".ticks p") == (
        f"shift is {100 * lead.difference:.1f} points above statement_only in score "
        f"(95% interval {100 * lead.low:.1f} to {100 * lead.high:.1f}). That is significant."
    )
    page.click("text=Side by side")
    assert is_uncovered(page.locator(".sides b").first)
    printed = {name: cells for name, *cells in comparison.rows()}
    lines = page.eval_on_selector_all(".comparison tbody tr", "rows => rows.map((row) => row.innerText)")
    shown = {line.split()[0]: re.findall(r"[-+]?\d+\.\d+|\b[AB](?= is better)", line) for line in lines}
    assert shown.pop("loss_change") == ["0.00"] * 5 and {"overall", "recall", "restraint", "kept"} < shown.keys()
    for name, cells in shown.items():
        assert cells == " ".join(printed[name]).replace(" to", "").split()

    page.locator("#recall .plot").evaluate("node => node.scrollIntoView()")
    assert is_uncovered(page.locator("text=Show only these"))
    page.click("text=Show only these")
    assert methods(page) == ["shift", "statement_only"] and page.locator("#recall .points circle").count() == 2
    assert is_uncovered(page.locator("#recall .ranking .name code").first)
    page.click("#recall [data-key='Model bigger']")
    assert methods(page) == ["statement_only"] and "tick" not in page.evaluate("location.search")


def test_a_searched_rate_stands_in_the_table_and_beside_a_comparison(visit):
    page = visit(fitness_tick=[TWIN, "statement_only"])
    titles = page.locator("#fitness .ranking thead button").all_inner_texts()
    rates = page.locator(f"#fitness .ranking .entry > :nth-child({titles.index('rate') + 1})").all_inner_texts()
    assert dict(zip(methods(page, "#fitness .ranking"), rates, strict=True)) == {TWIN: "0.5", "statement_only": "2"}
    comparison = page.inner_text("#fitness .comparison")
    assert "=0.4 was trained with a rate_factor of 0.5, and statement_only of 2" in comparison
    assert page.inner_text("#fitness .ticks p").endswith("But their rate or arithmetic differs too.")
    assert "rate" not in page.locator("#recall .ranking thead button").all_inner_texts()


def test_the_keyboards_focus_is_never_covered_or_lost(visit):
    page = visit(recall_board=OLD, recall_tick=CROWD[:2])
    page.set_viewport_size({"width": DESKTOP, "height": 330})
    page.locator("#recall .ranking input").first.focus()
    for key in ["Tab"] * 6 + ["Shift+Tab"] * 6:
        page.keyboard.press(key)
        assert page.evaluate(f"({IS_UNCOVERED})()")
    page.locator("text=Show only these").focus()
    for key, focused in [("Enter", "narrow"), ("Tab", "Untick"), ("Enter", f"tick {CROWD[0]}")]:
        page.keyboard.press(key)
        assert page.evaluate("document.activeElement.dataset.key") == focused and page.evaluate(f"({IS_UNCOVERED})()")


def test_names_stay_text_and_a_command_is_copied(visit, found):
    page = visit(recall_tick=[MARKUP, "shift"], example_model="pythia-70m", example_right=MARKUP)
    assert "One seed cannot show" in page.inner_text("#recall .ticks")
    press(page, MARKUP)
    press(page, "Copy")
    page.get_by_text("Copied").wait_for()
    (row,) = [row for row in found.boards[0].entries if row.method == MARKUP]
    assert page.evaluate("navigator.clipboard.readText()") == row.command
    page.locator("#recall .points circle").last.focus()
    assert MARKUP in page.inner_text("#recall .tip")
    assert (page.locator("img").count(), page.title()) == (0, "factbench leaderboard")


def test_an_empty_view_gives_its_reason(visit):
    page = visit(recall_model="bigger", recall_find="shift", fitness_show="reproduced", fitness_board="gone")
    assert "No method on bigger has “shift” in its name. There is one on pythia-70m" in page.inner_text(
        "#recall .empty"
    )
    assert "Nothing is ranked on bigger" in page.inner_text("#recall .leaders")
    assert "has been reproduced" in page.inner_text("#fitness .empty") and "“gone”" in page.inner_text(
        "#fitness .warning"
    )
    press(page, "Show all entries")
    assert methods(page) == ["statement_only"] and page.inner_text("#recall .fitness").startswith("no verdict")
    page.click("#fitness [data-key='Model pythia-70m']")
    assert page.inner_text(".advice").startswith("pythia-70m cannot say. It knew too little to show forgetting")
    assert f"Fit elsewhere on this task: statement_only on {MAIN}." in page.inner_text(".advice")


def test_the_answer_gives_its_methods_other_verdicts_and_the_table_opens_on_a_ranking(visit, tmp_path):
    alike = {"version": 3, "rate": 0.95, "kept": 0.95}
    store_entry(tmp_path / "results", seeds=[0], task="profiles", model=MAIN, **alike)
    store_entry(tmp_path / "results", seeds=range(5), task="profiles", model="small", **alike)
    store_entry(tmp_path / "results", seeds=range(5), task="capitals", model=MAIN, **alike | {"kept": 0.3})
    store_entry(tmp_path / "results", seeds=[0], task="capitals", model="small", **alike | {"kept": 0.3})
    store_entry(tmp_path / "results", seeds=[0], model="least", version=3, known=3, rates={"statement": 0.3})
    (file := tmp_path / "board.html").write_text(factbench.standings("results").render("html"), encoding="utf-8")
    page = visit(file=file)
    answer = page.inner_text("#answer")
    assert "not fit for least on capitals (1 seed): the base model knew too little" in answer
    assert f"on 1 seed it leaves {MAIN} fit to use" in answer
    (board,) = factbench.standings("results", task="profiles", model=MAIN).boards
    (row,) = board.entries
    weakest = min(row.figures[name] for name in ("kept_taught_kinds", "kept_other_kinds"))
    assert f"The weakest part of kept is {100 * weakest:.1f}, where 80 is needed." in answer
    assert "it is also fit for small on profiles. But" in answer
    assert f"not fit for {MAIN} on capitals (5 seeds): it has lost" in answer
    assert "not fit for small on capitals (1 seed): it has lost" in answer
    assert page.inner_text("#fitness .controls [aria-pressed=true]").startswith("small")


def test_an_older_board_with_no_fit_method_points_to_a_newer_one_that_has_one(visit, tmp_path):
    alike = {"task": "profiles", "model": MAIN, "kept": 0.95}
    store_entry(tmp_path / "results", seeds=range(5), version=2, rate=0.3, **alike)
    store_entry(tmp_path / "results", "newer", [0], version=3, rate=0.95, track="open", **alike)
    (file := tmp_path / "board.html").write_text(factbench.standings("results").render("html"), encoding="utf-8")
    page = visit(file=file)
    assert f"is for newer. It has no rank, but on 1 seed it leaves {MAIN} fit to use" in page.inner_text("#answer")
    page = visit(file=file, fitness_board="profiles, quick, benchmark version 2")
    advice = page.inner_text("#fitness .advice")
    assert f"No entry here leaves {MAIN} fit to use." in advice
    assert "But newer leaves it fit to use on track open of benchmark version 3, with 1 seed and no rank." in advice
    page.click("#fitness >> text=See that board")
    page.wait_for_load_state()
    assert methods(page, "#fitness .ranking") == ["newer"] and "But" not in page.inner_text("#fitness .advice")


def test_a_page_of_private_facts_holds_none_and_says_what_it_lacks(visit, tmp_path):
    store_entry(tmp_path / "own", seeds=[0], version=3, task="own_facts", facts_file="secret.csv")
    store_entry(tmp_path / "own", "hidden", [0], version=3, task="own_facts", facts_file="secret.csv")
    text = factbench.standings("own", methods="statement_only").render("html")
    (file := tmp_path / "own.html").write_text(text, encoding="utf-8")
    page = visit(file=file)
    assert "Land1" not in text and "Towna1" not in text
    assert "leaves out some methods" in page.inner_text("#answer")
    assert methods(page, "#fitness .ranking") == ["statement_only"] and "--task capitals" in page.inner_text("#recall")


@pytest.mark.parametrize("width", [PHONE, TABLET])
def test_on_a_small_screen_nothing_is_cut_off_and_headings_stay(visit, width):
    page = visit(
        width, recall_view="forms", recall_open=MARKUP, fitness_view="figures", fitness_tick=[TWIN, "statement_only"]
    )
    cut_off = """() => [...document.querySelectorAll("td, th, .tag, .command")].filter((node) =>
        node.getBoundingClientRect().right > innerWidth || node.scrollWidth > node.clientWidth + 1
    ).map((node) => node.innerText)"""
    assert page.evaluate(cut_off) == [] and page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#recall .ranking .tag", has_text="ignores the question").is_visible()
    for table in ("#recall .ranking", "#recall .grid", "#reported table"):
        page.locator(f"{table} tbody tr").nth(1).evaluate("row => row.scrollIntoView()")
        assert page.locator(f"{table} thead").bounding_box()["y"] == 0


def test_zero_is_the_cell_that_stands_out_least(visit):
    page = visit(recall_view="forms", recall_find="statement_only")
    brightness = """nodes => nodes.map((node) => {
        const canvas = document.createElement("canvas").getContext("2d");
        canvas.fillStyle = getComputedStyle(node).backgroundColor;
        canvas.fillRect(0, 0, 1, 1);
        return d3.sum(canvas.getImageData(0, 0, 1, 1).data.slice(0, 3));
    })"""
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        card, *cells = page.eval_on_selector_all("#recall .card, #recall .heat", brightness)
        contrast = [abs(each - card) for each in cells]
        assert (card < 200) == (scheme == "dark") and contrast[-1] == min(contrast) and contrast[0] == max(contrast)
