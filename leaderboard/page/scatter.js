// An axis has a `title`, a `value` and a `format`, and may have `bounds` and a fixed `domain`.
const shareAxis = (name, title) => ({
  name, title,
  domain: [0, 1],
  value: (row) => row[name],
  bounds: (row) => bounds(row, name),
  format: percent,
  tick: (fraction) => noDigits(100 * fraction),
});
const MARGINS = { marginLeft: 34, marginRight: 16, marginTop: 30, marginBottom: 44 };
const LONGEST_LABEL = 26; // characters
const NARROWEST_WITH_NAMES = 560; // pixels
const LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"; // numbers would be read as ranks

const kindOf = (row) => (row.ours ? "ours" : row.method === DATA.baseline ? "baseline" : "other");
const colourOf = (row) => `var(--${kindOf(row)})`;

function scatter({ rows, picked }, width, across, up) {
  const shown = rows.filter((row) => !row.reference && across.value(row) !== null && up.value(row) !== null);
  if (!shown.length) return html("p", { class: "empty" }, `Nothing to plot: a point needs ${across.name} and ${up.name}, and references are left out.`);
  const height = Math.min(520, 340 + 8 * shown.length);
  const frame = { left: MARGINS.marginLeft, right: width - MARGINS.marginRight, top: MARGINS.marginTop, bottom: height - MARGINS.marginBottom };
  const x = d3.scaleLinear(across.domain ?? fromZero(shown.map(across.value)), [frame.left, frame.right]).nice(5);
  const y = d3.scaleLinear(up.domain, [frame.bottom, frame.top]);
  const label = ({ method }) => (method.length > LONGEST_LABEL ? `${method.slice(0, LONGEST_LABEL - 1)}…` : method).replace(/\s/g, " ");
  const points = shown.map((row, at) => ({ row, letter: LETTERS[at] ?? "", x: x(across.value(row)), y: y(up.value(row)) }));
  const place = (text) => placeLabels(points, text, { ...frame, left: frame.left + 2, right: width, top: frame.top - 10 });
  // Without room, a name would lie far from its point or be left out. A letter fits beside it.
  const names = width < NARROWEST_WITH_NAMES ? [] : place((point) => label(point.row));
  const isLettered = names.length < points.length, labels = isLettered ? place((point) => point.letter) : names;
  const strength = (row) => (picked.some((each) => shown.includes(each)) && !picked.includes(row) ? 0.3 : 1);
  const whisker = { stroke: colourOf, strokeOpacity: (row) => 0.3 * strength(row), strokeWidth: 2 };
  const [atX, atY] = [(place) => x.invert(place.x), (place) => y.invert(place.y)];
  const figures = (row) => [up, across].map((axis) => {
    const interval = axis.bounds?.(row).map(axis.format).join("–");
    return `${axis.name} ${axis.format(axis.value(row))}${interval ? ` (${interval})` : ""}`;
  });

  const plot = Plot.plot({
    width, height, ...MARGINS,
    style: { fontSize: `${LABEL_FONT}px`, fontFamily: "inherit", background: "none", overflow: "visible" },
    ariaLabel: `${up.name} against ${across.name}`,
    x: { domain: x.domain(), ticks: 5, tickFormat: across.tick, label: across.title, labelAnchor: "center", labelArrow: "none", grid: true },
    y: { domain: y.domain(), ticks: 5, tickFormat: up.tick, label: up.title, grid: true },
    color: { type: "identity" },
    opacity: { type: "identity" },
    marks: [
      Plot.ruleX(shown, { x: across.value, y1: (row) => up.bounds(row)[0], y2: (row) => up.bounds(row)[1], ...whisker }),
      across.bounds && Plot.ruleY(shown, { y: up.value, x1: (row) => across.bounds(row)[0], x2: (row) => across.bounds(row)[1], ...whisker }),
      Plot.link(labels.filter(({ line }) => line.length), {
        x1: ({ point }) => atX(point), y1: ({ point }) => atY(point), x2: atX, y2: atY, stroke: "var(--faint)", strokeWidth: 0.6,
      }),
      ["start", "end"].map((textAnchor) => Plot.text(labels.filter(({ anchor }) => anchor === textAnchor), {
        x: atX, y: atY, textAnchor, text: "text", className: "labels",
        fill: "var(--ink)", fillOpacity: ({ point }) => Math.max(0.55, strength(point.row)), stroke: "var(--card)", strokeWidth: 3,
      })),
      Plot.dot(shown, {
        x: across.value, y: up.value, r: 5, strokeWidth: 1.75, className: "points",
        stroke: colourOf, fill: (row) => (row.rank ? colourOf(row) : "var(--card)"), opacity: strength,
        ariaLabel: (row) => `${row.method}: ${figures(row).join(", ")}`,
      }),
    ],
  });
  const { tip, show } = tips(plot, points, labels, figures);
  const find = (point) => {
    show(point);
    plot.scrollIntoView({ block: "nearest" });
  };
  return [html("div", { class: "plot" }, plot, tip), isLettered && letterKey(points, find), plotKey(shown)];
}

function letterKey(points, find) {
  const item = (point) => html("li", {}, html("button", { "data-key": `letter ${point.row.method}`, click: () => find(point) },
    html("b", { style: `color: ${colourOf(point.row)}` }, point.letter), code(point.row.method)));
  return html("ul", { class: "letters" }, points.map(item));
}

// An axis that starts at its lowest value would spread a trifle across the whole plot.
function fromZero(values) {
  const [low, high] = d3.extent([0, ...values]);
  return low === high ? [0, 1] : [low, high + 0.15 * (high - low)];
}

// Plot's own tips follow only the pointer and name one point. These also follow the keyboard, and name all that coincide.
function tips(plot, points, labels, figures) {
  const tip = html("div", { class: "tip", role: "status", hidden: true });
  const circles = d3.select(plot).selectAll(".points circle");
  const distance = (point, x, y) => Math.hypot(point.x - x, point.y - y);
  function show(point) {
    tip.hidden = !point;
    circles.classed("active", (at) => points[at] === point);
    if (!point) return;
    const { row } = point, others = points.filter((each) => each !== point && distance(each, point.x, point.y) < 4);
    fill(tip, code(row.method), html("div", {}, ownership(row), fitTag(row), row.flags.map((flag) => tag(flag))), figures(row).map((text) => html("div", {}, text)),
      others.length > 0 && small("Also here: ", listed(others.map((each) => code(each.row.method)))));
    tip.style.left = `${Math.max(0, Math.min(point.x - tip.offsetWidth / 2, plot.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${point.y > tip.offsetHeight + 14 ? point.y - tip.offsetHeight - 12 : point.y + 12}px`;
  }
  function point(event) {
    const [x, y] = d3.pointer(event, plot), nearest = d3.least(points, (each) => distance(each, x, y));
    const labelled = labels.find(({ box }) => overlap(box, around(x, y, 0)))?.point;
    show(labelled ?? (distance(nearest, x, y) < 28 ? nearest : null));
  }
  d3.select(plot)
    .on("pointermove click", point)
    .on("mousedown", (event) => event.preventDefault()) // or a tap would focus whichever circle lies on top
    .on("pointerleave", (event) => event.pointerType === "mouse" && show(null))
    .on("keydown", (event) => event.key === "Escape" && show(null));
  circles.attr("tabindex", 0).attr("role", "img").attr("data-key", (at) => `point ${points[at].row.method}`)
    .on("focus", (_, at) => show(points[at])).on("blur", () => show(null));
  return { tip, show };
}

function plotKey(rows) {
  const names = { baseline: "the baseline", other: "other methods", ours: "ours" }, kinds = rows.map(kindOf);
  const item = (sign, colour, text) => html("span", {}, html("span", { style: `color: var(--${colour})` }, sign), ` ${text}`);
  return html("p", { class: "note key" },
    Object.entries(names).filter(([kind]) => kinds.includes(kind)).map(([kind, text]) => item("●", kind, text)),
    rows.some((row) => !row.rank) && item("○", "faint", "unranked"),
    html("span", {}, "Lines are 95% intervals. Hover, tap or Tab to a point for its figures."));
}
