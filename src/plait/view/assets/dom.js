// Builds elements. Strings become text nodes, so nothing that a user wrote is read as HTML.
"use strict";

const byId = (id) => document.getElementById(id);
const readData = (id) => JSON.parse(byId(id).textContent);
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  fill(made, children);
  return made;
}

/** Replaces the children. Those that are false or empty are left out. */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children.flat()) if (child) parent.append(child);
}

/** A list that grows by a page at a time, so that a long one costs nothing until it is read. */
function pagedList(items, describe, properties = {}, page = 100) {
  const list = element("ul", properties);
  const more = element("li", { className: "more" }, element("button", { onclick: grow }));
  let shown = 0;
  function grow() {
    for (const item of items.slice(shown, (shown += page))) {
      more.before(element("li", {}, describe(item)));
    }
    more.firstChild.textContent = `Show more (${items.length - shown} left)`;
    if (shown >= items.length) more.remove();
  }
  list.append(more);
  grow();
  return list;
}
