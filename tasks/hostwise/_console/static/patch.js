// Brings a part of the page up to date in place, so that focus, ticks, open details and scrolling outlive a refresh.

const keyOf = (node) => node.dataset?.key ?? (node.id || null);
const isRow = (node) => node.matches?.("tr[data-key], article[data-key]");

// Returns whether rows were kept in their old order, which they are while `aimedAt` lies in one of them:
// another row must not slide under a pointer that is about to click.
export function patch(old, fresh, aimedAt) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return false;
  }
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const isAimedAt = [...old.children].some((child) => isRow(child) && child.contains(aimedAt));
  return isAimedAt ? patchRowsInPlace(old, fresh) : patchChildren(old, fresh, aimedAt);
}

function patchChildren(old, fresh, aimedAt) {
  const unused = [...old.childNodes];
  let isHeld = false;
  const wanted = [...fresh.childNodes].map((node) => {
    const place = unused.findIndex((other) => other.nodeName === node.nodeName && keyOf(other) === keyOf(node));
    if (place < 0) return node;
    const [kept] = unused.splice(place, 1);
    isHeld = patch(kept, node, aimedAt) || isHeld;
    return kept;
  });
  for (const node of unused) node.remove();
  wanted.forEach((node, place) => old.childNodes[place] === node || old.insertBefore(node, old.childNodes[place] ?? null));
  return isHeld;
}

function patchRowsInPlace(old, fresh) {
  const rows = new Map([...fresh.children].map((row) => [keyOf(row), row]));
  for (const row of old.children) {
    if (rows.has(keyOf(row))) {
      patch(row, rows.get(keyOf(row)), null);
    } else {
      row.classList.add("hw-left");
      for (const button of row.querySelectorAll("button")) button.disabled = true;
    }
  }
  return [...old.children].map(keyOf).join("\n") !== [...rows.keys()].join("\n");
}
