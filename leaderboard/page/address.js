// The view lives in the page's address and nowhere else, so Back, reload and a shared link all restore it.
class Address {
  constructor(section, draw) {
    this.section = section;
    this.draw = draw;
    this.pinned = {}; // defaults that a link must name, since they change as results come in
  }

  all(key) {
    return new URLSearchParams(location.search).getAll(`${this.section}.${key}`);
  }

  get(key) {
    return this.all(key)[0] ?? null;
  }

  // A value is a string, a list of them, or null for the default.
  write(changes, isNewStep = true) {
    const address = new URL(location);
    for (const [key, values] of Object.entries({ ...this.pinned, ...changes })) {
      address.searchParams.delete(`${this.section}.${key}`);
      for (const value of [values ?? []].flat()) address.searchParams.append(`${this.section}.${key}`, value);
    }
    address.hash = this.section;
    history[isNewStep ? "pushState" : "replaceState"](null, "", address);
  }

  set(changes, focusKey) {
    this.write(changes);
    this.redraw(focusKey);
  }

  toggle(key, value) {
    const values = this.all(key);
    this.set({ [key]: values.includes(value) ? values.filter((each) => each !== value) : [...values, value] });
  }

  redraw(focusKey) {
    keepingFocus(document.getElementById(this.section), () => this.draw(this), focusKey);
  }
}
