// Options are { value, label }, and those of a menu may have a `group`.
function menu(title, options, chosen, choose) {
  const option = ({ value, label }) => html("option", { value, selected: value === chosen }, label);
  const groups = [...d3.group(options, (each) => each.group)].map(([label, members]) =>
    label ? html("optgroup", { label }, members.map(option)) : members.map(option));
  const change = (event) => choose(event.target.value);
  return html("select", { "aria-label": title, "data-key": title, autocomplete: "off", change }, groups);
}

function switches(title, options, chosen, choose) {
  const button = ({ value, label }) =>
    html("button", { "aria-pressed": String(value === chosen), "data-key": `${title} ${value}`, click: () => choose(value) }, label);
  return html("div", { class: "switches", role: "group", "aria-label": title }, options.map(button));
}

const plainOptions = (values) => values.map((value) => ({ value, label: value }));
const field = (title, control) => html("div", { class: "field" }, html("span", {}, title), control);
const action = (label, click, key = label) => html("button", { class: "action", "data-key": key, click }, label);

function copyButton(source) {
  const click = async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(source); // a page that is served without https has no clipboard
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  const button = html("button", { class: "action", "aria-live": "polite", "data-key": source.textContent, click }, "Copy");
  return button;
}

function command(text) {
  const source = code(text);
  return html("div", { class: "command" }, source, copyButton(source));
}
