for (const source of document.querySelectorAll(".command code")) source.after(copyButton(source));

const fitnessBoards = DATA.boards.filter((board) => board.ranked_by === "overall");
if (fitnessBoards.length) drawAnswer(document.getElementById("answer"), fitnessBoards);
for (const text of document.querySelectorAll("[data-explained]")) fill(text, explained(text.textContent));

const parts = [...document.querySelectorAll("[data-ranked-by]")].map((card) =>
  new Address(card.closest("section").id, (address) => drawBoard(card, address)));
if (DATA.example) parts.unshift(new Address("example", drawExample));

const drawAll = () => parts.forEach((part) => part.redraw());
drawAll();
addEventListener("popstate", drawAll);
addEventListener("focusin", revealFocus);

// The browser may look for a link's section before the boards above it are drawn. Back and reload keep their own place.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  const [firstKey = ""] = new URLSearchParams(location.search).keys();
  document.getElementById(location.hash.slice(1) || firstKey.split(".")[0])?.scrollIntoView();
}

// A phone's height changes as it scrolls or shows its keyboard, and only the width matters to a plot.
let drawnWidth = innerWidth;
addEventListener("resize", () => {
  if (drawnWidth !== innerWidth) drawAll();
  drawnWidth = innerWidth;
});
