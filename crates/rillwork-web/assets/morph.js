// Brings a part of the page up to date in place, which keeps focus, tooltips and what is being typed.

/** For this long a button that has moved, or is new, cannot be clicked, since the aim was taken before. */
const SETTLE_MS = 600;
const BUTTONS = ".actions :is(a, button)";

/**
 * What a node stands for. It is only ever made to look like a node that stands for the same, so that
 * a button keeps its job, and a row takes its focus with it when it moves.
 * @param {ChildNode} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  let subject = node.getAttribute("data-key");
  if (node.matches("tr, li")) subject ??= node.querySelector("a")?.getAttribute("href") ?? null;
  if (node.matches("section")) subject ??= node.querySelector("h2")?.textContent ?? node.className;
  if (node.matches("form")) subject ??= node.getAttribute("action");
  if (node.matches(".actions a")) subject ??= node.getAttribute("href");
  if (node.matches("option")) subject ??= node.getAttribute("value");
  return `${node.nodeName} ${subject ?? ""}`;
}

/**
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function morphNode(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morphChildren(old, fresh);
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unmatched = new Map();
  for (const node of old.childNodes) {
    const key = identity(node);
    unmatched.set(key, [...(unmatched.get(key) ?? []), node]);
  }
  const children = [...fresh.childNodes].map((node) => {
    const counterpart = unmatched.get(identity(node))?.shift();
    if (counterpart) morphNode(counterpart, node);
    return counterpart ?? node;
  });
  for (const node of [...unmatched.values()].flat()) node.remove();
  children.forEach((node, index) => {
    if (old.childNodes[index] !== node) old.insertBefore(node, old.childNodes[index] ?? null);
  });
}

/**
 * @param {Element} part
 * @returns {Map<Element, number>}
 */
function placesOfButtons(part) {
  const buttons = [...part.querySelectorAll(BUTTONS)];
  return new Map(buttons.map((button) => [button, button.getBoundingClientRect().y]));
}

/**
 * Makes `old` look like `fresh`.
 * @param {Element} old
 * @param {Element} fresh
 */
export function morph(old, fresh) {
  const [focused, before] = [document.activeElement, placesOfButtons(old)];
  morphNode(old, fresh);
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  for (const [button, place] of placesOfButtons(old)) {
    if (before.get(button) === place) continue;
    button.classList.add("settling");
    setTimeout(() => button.classList.remove("settling"), SETTLE_MS);
  }
}
