"""The page, in a browser. Most tests share one built page, and each opens it anew at the address that it needs."""

import re
import shutil
from itertools import combinations
from urllib.parse import urlencode

import pytest
from records import store_entry

import factbench
from factbench.leaderboard.trials import trials_file

MARKUP = "</script><img src=x onerror=\"document.title='ran'\">"
REPOSITORY = "https://example.org/factbench"
OLD = "capitals, quick, benchmark version 1"
CROWD = [f"crowd_{number}" for number in range(10)]
PHONE, TABLET, DESKTOP = 390, 834, 1280


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")

    def store(method="statement_only", seeds=range(5), **options):
        return store_entry(folder, method, seeds, version=3, **options)

    store(rate=0.2, rates={"list": 0.9, "colon": 0})
    store("shift", rate=0.6, rates={"list": 0.5}, seen_forms=["statement", "list"], code='"""Moves a state."""\n')
    ours, *_ = store("subject_anchor", rate=0.9, restraint=0.2, loss=4.2)
    (trials := trials_file(folder, factbench.read_result(ours))).parent.mkdir()
    trials.write_text("17")
    store(MARKUP, [0], rates={"list": 0}, code=f"'''{MARKUP} '''\n")
    store(seeds=[0], model="bigger", tokenizer="b", known=10)
    store("rewrite", [0], track="open")
    store(task="profiles", luck="same")
    store("twin", task="profiles", luck="same", rate=0.502)
    store(seeds=[0], task="profiles", model="bigger", known=10)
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

    def open_page(width=DESKTOP, file=built, scheme="light", **view):
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(color_scheme=scheme)
        tab.goto(f"{file.as_uri()}?{urlencode({key.replace('_', '.'): each for key, each in view.items()}, True)}")
        return tab

    yield open_page
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not problems


def methods(page, table="#recall .ranking"):
    return page.locator(f"{table} .entry .name code").all_inner_texts()


def press(page, name, section="#recall"):
    page.locator(section).get_by_role("button", name=name).first.click()


def test_it_opens_with_a_fact_its_forms_and_the_replies_in_the_record(visit, folder):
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


def test_it_explains_its_methods_its_terms_and_its_leads(visit, folder):
    page = visit()
    assert methods(page) == ["shift", "statement_only", "subject_anchor", MARKUP]
    assert methods(page, "#fitness .ranking") == ["twin", "statement_only"]
    assert "Moves a state." in page.inner_text("#recall .ranking")
    assert page.locator("#recall .ranking .tag.ours").all_inner_texts() == ["ours · 17 trials"]
    for section, figure, a, b, word in [
        ("#recall", "score", "shift", "statement_only", "is significant"),
        ("#fitness", "overall", "twin", "statement_only", "is not significant"),
    ]:
        lead = factbench.compare(a, b, folders=folder)[0].differences[figure]
        sentence = f"{100 * lead.difference:.1f} points over {b} {word} (95% interval {100 * lead.low:.1f} to "
        assert sentence in page.inner_text(f"{section} .verdict")
    assert "subject_anchor is higher, but unranked" in page.inner_text("#recall .verdict")
    assert all(term in page.inner_text("#terms") for term in ("quick", "track", "self-reported", "loss change"))
    links = set(page.eval_on_selector_all("a", "links => links.map((link) => link.getAttribute('href'))"))
    assert {"https://arxiv.org/abs/2610.03251", "#submit", f"{REPOSITORY}/blob/HEAD/CONTRIBUTING.md"} <= links
    assert "as reported by" in page.inner_text("#reported") and "twice the budget" in page.inner_text("#reported")


def test_the_tables_show_the_boards_figures_and_no_time(visit, found):
    page = visit(recall_view="forms", fitness_view="models")
    for section, task in (("#recall", "capitals"), ("#fitness", "profiles")):
        board = next(board for board in found.boards if board.task == task)
        row = board.by_model()["pythia-70m"].entries[0]
        titles = page.locator(f"{section} .ranking thead button").all_inner_texts()
        cells = page.locator(f"{section} .ranking .entry").first.locator("th, td").all_inner_texts()
        shown = dict(zip(titles, cells, strict=True))
        assert titles[2] == board.ranked_by and "time" not in titles
        for name in ("score" if task == "capitals" else "recall", "restraint", "kept", "overall"):
            assert re.findall(r"\d+\.\d", shown[name]) == [
                f"{100 * x:.1f}" for x in (row.figure(name), *row.interval(name))
            ]
    shift = next(row for row in found.boards[0].entries if row.method == "shift")
    assert page.locator("#recall .grid .entry").nth(0).locator("td").all_inner_texts() == [
        f"{'*' * (form == 'list')}{100 * share:.1f}" for form, share in shift.forms.items()
    ]
    assert page.inner_text("#fitness .grid").count("†") == 1  # the model without kept


def test_every_point_is_labelled_and_names_itself_by_hover_tap_and_keyboard(visit):
    page = visit(PHONE, recall_board=OLD, recall_view="cost")
    assert "Superseded" in page.inner_text("#recall .warning")
    page.locator("#recall .plot").scroll_into_view_if_needed()
    boxes = "nodes => nodes.map((node) => [node.ariaLabel ?? node.textContent, node.getBoundingClientRect().toJSON()])"
    labels = dict(page.eval_on_selector_all("#recall .labels text", boxes))
    assert sorted(labels) == CROWD
    for a, b in combinations(labels.values(), 2):
        assert abs(a["y"] - b["y"]) > 12 or a["right"] < b["left"] or b["right"] < a["left"]
    points, tip = page.eval_on_selector_all("#recall .points circle", boxes), page.locator("#recall .tip")
    for label, box in points:
        for point_at in (page.mouse.move, page.touchscreen.tap):
            page.mouse.move(0, 0)
            assert tip.is_hidden()
            point_at(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            assert label.partition(":")[0] in tip.locator("code").all_inner_texts()
            page.mouse.move(box["x"], box["y"])
    page.locator("#recall .closer button").last.focus()
    for label, _ in points:
        page.keyboard.press("Tab")
        assert tip.locator("code").first.inner_text() == label.partition(":")[0]


def test_points_stand_at_their_figures_and_one_alone_has_a_whole_axis(visit, found):
    page = visit()
    rows = found.boards[0].by_model()["pythia-70m"].entries
    places = page.eval_on_selector_all(
        "#recall .points circle", "all => all.map((c) => [c.cx, c.cy].map((at) => at.baseVal.value))"
    )
    for axis, figure, sign in ((0, "restraint", 1), (1, "score", -1)):
        slopes = [
            (place[axis] - places[0][axis]) / (row.figure(figure) - rows[0].figure(figure))
            for place, row in list(zip(places, rows, strict=True))[1:]
        ]
        assert slopes == pytest.approx([slopes[0]] * 3, rel=0.01) and sign * slopes[0] > 0
    page.get_by_label("Find methods").first.fill("shift")
    press(page, "Cost")
    ticks = page.locator("#recall [aria-label='x-axis tick label'] text").all_text_contents()
    assert page.locator("#recall .points circle").count() == 1 and ticks[0] == "0" and len(set(ticks)) == len(ticks) > 2


def test_back_reload_and_a_link_restore_the_view(visit):
    page = visit()
    menu, usual = page.get_by_label("Task and protocol").first, methods(page)
    menu.select_option(OLD)
    page.get_by_label("Find methods").first.fill("_1, _2")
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
    assert is_restored()


def test_a_table_sorts_by_itself_and_says_how(visit):
    page = visit(recall_view="forms")
    by_rank = methods(page)
    press(page, "list", "#recall .grid")
    assert methods(page, "#recall .grid")[2:] == ["shift", MARKUP] and methods(page) == by_rank
    page.keyboard.press("Enter")  # the heading still has the focus
    assert methods(page, "#recall .grid")[:2] == [MARKUP, "shift"]
    assert page.locator("#recall [aria-sort=ascending] button").all_inner_texts() == ["rank", "list"]


def test_two_ticked_methods_are_compared(visit, folder):
    page = visit()
    for method in ("statement_only", "shift"):
        page.get_by_label(f"Compare {method}").first.click()
    lead = factbench.compare("shift", "statement_only", folders=folder)[0].differences["score"]
    assert page.inner_text("#recall .comparison p") == (
        f"shift is {100 * lead.difference:.1f} points above statement_only in score "
        f"(95% interval {100 * lead.low:.1f} to {100 * lead.high:.1f}). That is significant."
    )
    press(page, "Show only these")
    assert methods(page) == ["shift", "statement_only"] and page.locator("#recall .points circle").count() == 2


def test_names_stay_text_and_a_command_is_copied(visit, found):
    page = visit(recall_tick=[MARKUP, "shift"], example_model="pythia-70m", example_right=MARKUP)
    assert "One seed cannot show" in page.inner_text("#recall .comparison")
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
    assert "Nothing is ranked on bigger" in page.inner_text("#recall .verdict")
    assert "has been reproduced" in page.inner_text("#fitness .empty") and "“gone”" in page.inner_text(
        "#fitness .warning"
    )
    press(page, "Show all entries")
    assert methods(page) == ["statement_only"]


def test_a_page_of_private_facts_holds_none_and_says_what_it_lacks(visit, tmp_path):
    store_entry(tmp_path / "own", seeds=[0], version=3, task="own_facts", facts_file="secret.csv")
    store_entry(tmp_path / "own", "hidden", [0], version=3, task="own_facts", facts_file="secret.csv")
    text = factbench.standings("own", methods="statement_only").render("html")
    (file := tmp_path / "own.html").write_text(text, encoding="utf-8")
    page = visit(file=file)
    assert "Land1" not in text and "Towna1" not in text
    assert "leaves out some methods" in page.inner_text("#fitness .verdict")
    assert methods(page, "#fitness .ranking") == ["statement_only"] and "--task capitals" in page.inner_text("#recall")


@pytest.mark.parametrize("width", [PHONE, TABLET])
def test_on_a_small_screen_nothing_is_cut_off_and_headings_stay(visit, width):
    page = visit(width, recall_view="forms", recall_open=MARKUP, fitness_view="figures")
    cut_off = """() => [...document.querySelectorAll("td, th, .tag, .command")].filter((node) =>
        node.getBoundingClientRect().right > innerWidth || node.scrollWidth > node.clientWidth + 1
    ).map((node) => node.innerText)"""
    assert page.evaluate(cut_off) == [] and page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("#recall .ranking .tag", has_text="ignores the question").is_visible()
    for table in ("#recall .ranking", "#recall .grid", "#reported table"):
        page.locator(f"{table} tbody tr").nth(1).evaluate("row => row.scrollIntoView()")
        assert page.locator(f"{table} thead").bounding_box()["y"] == 0


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_zero_is_the_cell_that_stands_out_least(visit, scheme):
    page = visit(scheme=scheme, recall_view="forms", recall_find="statement_only")
    brightness = """nodes => nodes.map((node) => {
        const canvas = document.createElement("canvas").getContext("2d");
        canvas.fillStyle = getComputedStyle(node).backgroundColor;
        canvas.fillRect(0, 0, 1, 1);
        return d3.sum(canvas.getImageData(0, 0, 1, 1).data.slice(0, 3));
    })"""
    card, *cells = page.eval_on_selector_all("#recall .card, #recall .heat", brightness)
    contrast = [abs(each - card) for each in cells]
    assert (card < 200) == (scheme == "dark") and contrast[-1] == min(contrast) and contrast[0] == max(contrast)
