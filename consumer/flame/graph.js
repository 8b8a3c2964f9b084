// Hover, zoom and search for a flame graph. Names are only ever read and set as text.
// @ts-check
"use strict";

const MARGIN = 12;
const LABEL_PADDING = 4;
const CHARACTER_WIDTH = 7.25;
const TOOLTIP_ROOM = 90;

/**
 * @typedef {object} Frame
 * @property {Element} box
 * @property {Element} label
 * @property {string} name
 * @property {string} details
 * @property {number} depth
 * @property {number} start the weight to its left
 * @property {number} total
 */

/** Takes over the frame's native tooltip. @param {Element} box @returns {Frame} */
function readFrame(box) {
  const [title, , label] = box.children;
  const [name, ...details] = String(title.textContent).split("\n");
  title.remove();
  const [depth, start, total] =
    ["depth", "start", "total"].map((key) => Number(box.getAttribute(`data-${key}`)));
  return { box, label, name, details: details.join("\n"), depth, start, total };
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Element} parent @param {Tag} tag @param {object} properties
 * @returns {HTMLElementTagNameMap[Tag]}
 */
function addHtml(parent, tag, properties) {
  const element = document.createElementNS("http://www.w3.org/1999/xhtml", tag);
  return /** @type {any} */ (parent.appendChild(Object.assign(element, properties)));
}

const page = document.documentElement;
const group = /** @type {HTMLElement} */ (document.getElementById("frames"));
const stacks = [...group.children].map(readFrame); // each frame before its children
const frameOfBox = new Map(stacks.map((frame) => [frame.box, frame]));
const root = stacks[0];
let zoomed = root;

const overlay = page.appendChild(document.createElementNS(page.namespaceURI, "foreignObject"));
const controls = addHtml(overlay, "div", { id: "controls" });
const reset = addHtml(controls, "button", { id: "reset", textContent: "Reset zoom" });
const query = addHtml(controls, "input", { id: "query", type: "search", placeholder: "Search" });
const statusLine = addHtml(controls, "div", { id: "status", role: "status" });
const tooltip = addHtml(overlay, "div", { id: "tooltip", hidden: true });
const tooltipName = addHtml(tooltip, "b", {});
const tooltipDetails = addHtml(tooltip, "span", {});

/** @param {string} name @param {number} width @returns {string} */
function fit(name, width) {
  const room = Math.floor((width - 2 * LABEL_PADDING) / CHARACTER_WIDTH);
  if (name.length <= room) return name;
  return room < 3 ? "" : [...name].slice(0, room - 1).join("") + "…";
}

/** The zoomed frame and those around it take the whole width. @returns {void} */
function layOut() {
  const scale = (page.getBoundingClientRect().width - 2 * MARGIN) / zoomed.total;
  for (const { box, label, name, depth, start, total } of stacks) {
    const left = Math.max(start - zoomed.start, 0) * scale;
    const width = Math.min(start + total - zoomed.start, zoomed.total) * scale - left;
    if (box.classList.toggle("hidden", width < 0.25)) continue;
    box.classList.toggle("outer", depth < zoomed.depth);
    box.classList.toggle("narrow", width < 2);
    box.setAttribute("x", String(MARGIN + left));
    box.setAttribute("width", String(width));
    label.textContent = fit(name, width);
  }
}

/** Weight within a match counts once, whatever else matches inside it. @returns {void} */
function search() {
  const wanted = query.value.toLowerCase();
  let weight = 0;
  let countedTo = zoomed.start;
  for (const { box, name, start, total } of stacks) {
    const isMatch = wanted !== "" && name.toLowerCase().includes(wanted);
    if (!box.classList.toggle("match", isMatch && box !== root.box)) continue;
    const end = Math.min(start + total, zoomed.start + zoomed.total);
    weight += Math.max(end - Math.max(start, countedTo), 0);
    countedTo = Math.max(countedTo, end);
  }
  group.classList.toggle("searching", wanted !== "");
  statusLine.textContent = wanted
    ? `${((100 * weight) / zoomed.total).toFixed(1)}% of the view matches`
    : "Click to zoom, / to search, Esc to reset";
}

/** @param {Frame} frame @returns {void} */
function zoom(frame) {
  zoomed = frame;
  reset.hidden = frame === root;
  layOut();
  search();
}

/** @param {Event} event @returns {Frame | undefined} */
function frameAt(event) {
  return frameOfBox.get(/** @type {Element} */ (event.target).closest("svg") ?? page);
}

/** The tooltip follows the pointer, and stays in the window. @param {MouseEvent} event */
function hover(event) {
  const frame = frameAt(event);
  tooltip.hidden = !frame;
  if (!frame) return;
  tooltipName.textContent = frame.name;
  tooltipDetails.textContent = frame.details;
  const { width, height } = tooltip.getBoundingClientRect();
  const left = Math.min(event.pageX + 12, page.getBoundingClientRect().width - width - MARGIN);
  const fitsBelow = event.clientY + 18 + height < innerHeight;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(event.pageY + (fitsBelow ? 18 : -8 - height), 0)}px`;
}

/** @param {KeyboardEvent} event @returns {void} */
function press(event) {
  const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (isFind || (event.key === "/" && event.target !== query)) {
    event.preventDefault();
    query.focus();
    query.select();
  } else if (event.key === "Escape") {
    query.value = "";
    query.blur();
    zoom(root);
  }
}

// From here on the graph fills the window, where the plain picture would be scaled.
page.removeAttribute("viewBox");
page.setAttribute("width", "100%");
page.setAttribute("height", String(Number(page.getAttribute("height")) + TOOLTIP_ROOM));
page.style.minHeight = "100%";
overlay.id = "overlay";
overlay.setAttribute("width", "100%");
overlay.setAttribute("height", "100%");
group.classList.add("live");

group.addEventListener("click", (event) => zoom(frameAt(event) ?? zoomed));
group.addEventListener("mousemove", hover);
group.addEventListener("mouseleave", () => (tooltip.hidden = true));
reset.addEventListener("click", () => zoom(root));
query.addEventListener("input", search);
addEventListener("keydown", press);
addEventListener("resize", layOut);
zoom(root);
