let lastFocused = null;

// A browser scrolls a focused control into the window, and does not mind that a sticky bar covers it there.
function revealFocus() {
  const node = document.activeElement;
  if (node === lastFocused) return; // the reader is back from another window, and may have scrolled on
  lastFocused = node;
  if (!node.matches(":focus-visible") || node.matches(".card") || node.closest(".stacked thead, .ticks")) return;
  node.scrollIntoView({ block: "nearest" });
  const { top, bottom } = node.getBoundingClientRect(), gap = 8;
  const above = node.closest(".stacked")?.tHead.getBoundingClientRect().bottom ?? -Infinity;
  const below = node.closest(".card")?.querySelector(".ticks")?.getBoundingClientRect().top ?? Infinity;
  if (top < above) scrollBy(0, top - above - gap);
  else if (bottom > below) scrollBy(0, bottom - below + gap);
}

// Drawing replaces the control that was used, and the keyboard must not lose its place. `key` names another place.
function keepingFocus(section, draw, key) {
  const hadFocus = section.contains(document.activeElement);
  key ??= document.activeElement.dataset.key ?? "";
  draw();
  if (!hadFocus || section.contains(document.activeElement)) return;
  const next = section.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? section.querySelector(".card") ?? section;
  next.focus({ preventScroll: true });
}
