// Explanations in place: a method's own words, and the terms in them. The list of terms is in page.html.
const TERMS = [...document.querySelectorAll("[data-words]")];
const ANY_TERM = new RegExp(`\\b(${TERMS.map((term) => term.dataset.words).join("|")})\\b`, "i");

function termButton(word) {
  const term = TERMS.find((each) => new RegExp(`^(${each.dataset.words})$`, "i").test(word));
  const click = () => fill(document.getElementById("meaning"), [...term.cloneNode(true).children]);
  return html("button", { class: "term", popovertarget: "meaning", popovertargetaction: "show", click }, word);
}

const withTerms = (text) => text.split(ANY_TERM).map((piece, at) => (at % 2 ? termButton(piece) : piece));
const explained = (text) => prose(text).map((piece) => (typeof piece === "string" ? withTerms(piece) : piece));
const settingLine = ({ text, meaning }) => small(code(text), meaning && [": ", explained(meaning)]);
const aboutMethod = (row, title = null) =>
  [row.description && small(title, explained(row.description)), row.settings.filter((each) => each.named).map(settingLine)];
