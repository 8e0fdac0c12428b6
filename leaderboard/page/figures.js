// An entry's figures, and how they are written.

// Like Python, this rounds an exact tie to even, so that the page and the tables agree.
const fixed = (digits, signDisplay = "auto") =>
  new Intl.NumberFormat("en", {
    minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", signDisplay,
  }).format;
const [noDigits, oneDigit, signedPoints, signedNats] = [fixed(0), fixed(1), fixed(1, "exceptZero"), fixed(2, "exceptZero")];
const signed = (nats) => (nats === null ? "–" : signedNats(nats));
const percent = (fraction) => (fraction === null ? "–" : oneDigit(100 * fraction));
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

const HEADLINES = ["score", "unseen_score", "recall", "restraint", "kept", "overall", "loss_change"];
const share = (row, name) => (HEADLINES.includes(name) ? row[name] : (row.forms[name] ?? row.figures[name] ?? null));
const bounds = (row, name) => (name === "score" ? [row.low, row.high] : (row.intervals[name] ?? []));
const span = (row, name) => bounds(row, name).map(percent).join("–");
const star = (row, form) => (row.seen_forms.includes(form) ? "*" : "");
const anyHas = (rows, name) => rows.some((row) => share(row, name) !== null);
const headlines = (board, rows) => board.headlines.filter((name) => anyHas(rows, name));
const rateFactors = (row) => row.rate_factors.join(" and ") || "–";
const tuning = (row) => (row.trials === null ? "trials not stated" : counted(row.trials, "trial"));

const EVIDENCE = {
  "self-reported": "its figures agree with its recorded replies, but nobody has trained it again",
  reproduced: "it was trained again from its stored source, with nearly the same figures",
  "rerun differs": "it was trained again from its stored source, and the figures differed",
};
const TONES = { reproduced: "good", "self-reported": "", reference: "", local: "", provisional: "" };
const tag = (text, tone = TONES[text] ?? "warn") => html("span", { class: `tag ${tone}` }, text);
const ownership = (row) => [row.ours && tag(`ours · ${tuning(row)}`, "ours"), row.method === DATA.baseline && tag("baseline", "")];
