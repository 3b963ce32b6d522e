// Shows the data that report.c wrote. Its texts are users', so they reach the page only as
// textContent. Long texts are stored once, and named by their place in `report.texts`.
"use strict";

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("data").textContent);
const MARKS = ["", "added", "regrouped", "changed"]; // in the order of NodeMark
const state = { history: null, step: 0, view: null, node: 0, whole: null };

// Text

function printable(text) {
  const escape = (c) => "\\x" + c.charCodeAt(0).toString(16).padStart(2, "0");
  return text.replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/g, escape);
}

function add(parent, tag, className = "", text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.className = className;
  child.textContent = printable(text);
  return child;
}

// A Screen's colours are the only escapes in it: those of users are spelled out already.
function showScreen(parent, text) {
  const styles = { 1: "bold", 2: "dim", 31: "bad", 32: "good", 36: "note" };
  const parts = text.trimEnd().split(/\x1b\[(\d+)m/);
  parent.replaceChildren();
  for (let i = 0; i < parts.length; i += 2) add(parent, "span", styles[parts[i - 1]], parts[i]);
}

function showList(list, notes) {
  list.replaceChildren();
  for (const note of new Set(notes)) add(list, "li", "", note);
}

// Scrolls the pane alone, where scrollIntoView would move the page too.
function reveal(pane, child) {
  const top = child ? child.offsetTop - pane.scrollTop : 0;
  if (top < 0 || top > pane.clientHeight - 30) pane.scrollTop += top - pane.clientHeight / 3;
}

// The drawing

const SHAPES = new Set(["svg", "g", "a", "title", "path", "polygon", "polyline", "ellipse", "text"]);
const GEOMETRY = /^(viewBox|transform|d|points|[cr]?[xy]|text-anchor|(fill|stroke|font)[-a-z]*)$/;

// Keeps shapes and text, and nothing that could link or run.
function copyShape(source) {
  const tag = source.localName === "a" ? "g" : source.localName;
  const copy = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const { name, value } of source.attributes)
    if (GEOMETRY.test(name)) copy.setAttribute(name, value);
  const [, node, last] = /^n(\d+)(?:_(\d+))?$/.exec(source.id) ?? [];
  if (node) Object.assign(copy.dataset, { node, last: last ?? node });
  if (tag === "text" || tag === "title") copy.textContent = source.textContent;
  else for (const child of source.children) if (SHAPES.has(child.localName)) copy.append(copyShape(child));
  return copy;
}

const picture = () => byId("drawing").firstElementChild;

function showDrawing(view) {
  byId("drawing").replaceChildren();
  const isDrawn = view.drawing !== undefined, listsKernels = showKernels(view);
  byId("drawing").hidden = byId("zoom").hidden = !isDrawn;
  byId("figure").hidden = !isDrawn && !listsKernels;
  byId("text").classList.toggle("wide", byId("figure").hidden);
  if (!isDrawn) return;
  const parsed = new DOMParser().parseFromString(report.texts[view.drawing], "image/svg+xml");
  byId("drawing").append(copyShape(parsed.documentElement));
  const { x, y, width, height } = picture().viewBox.baseVal;
  state.whole = { x, y, width, height };
  frame(0.75, report.run ? 0.65 : 0);
}

// Shows it all; or if it is tall and that would take a scale under `least`, its top; and if
// it is wide and that would take one under `legible`, its middle.
function frame(least = 0, legible = 0) {
  if (!picture()) return;
  const { whole } = state;
  const { clientWidth, clientHeight } = byId("drawing");
  const fitting = Math.min(clientWidth / whole.width, clientHeight / whole.height);
  const scale = Math.min(Math.max(fitting, least), Math.max(clientWidth / whole.width, legible), 1.3);
  const width = clientWidth / scale, height = clientHeight / scale;
  const x = whole.x + (whole.width - width) / 2;
  const y = whole.y + Math.min((whole.height - height) / 2, 0);
  Object.assign(picture().viewBox.baseVal, { x, y, width, height });
}

function centreOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return { x: x + width / 2, y: y + height / 2 };
}

// The point of the screen `at` stays where it is.
function zoom(factor, at = centreOf(byId("drawing"))) {
  if (!picture()) return;
  const matrix = picture().getScreenCTM();
  if (factor > 1 ? matrix.a > 8 : matrix.a < 0.01) return;
  const fixed = new DOMPoint(at.x, at.y).matrixTransform(matrix.inverse());
  const box = picture().viewBox.baseVal;
  box.x = fixed.x - (fixed.x - box.x) / factor;
  box.y = fixed.y - (fixed.y - box.y) / factor;
  box.width /= factor;
  box.height /= factor;
}

function pan(right, down) {
  const scale = picture().getScreenCTM().a;
  picture().viewBox.baseVal.x -= right / scale;
  picture().viewBox.baseVal.y -= down / scale;
}

function panTo(shape) {
  const at = centreOf(shape), middle = centreOf(picture());
  const { clientWidth, clientHeight } = byId("drawing");
  if (Math.abs(at.x - middle.x) > clientWidth * 0.45 || Math.abs(at.y - middle.y) > clientHeight * 0.45)
    pan(middle.x - at.x, middle.y - at.y);
}

// The stepper

// Tensor types, scopes and locations recede, and operators stand out.
function showGraphLine(line, text) {
  text.split(/((?<=: )[A-Z]\w*\([^()]*\)|(?:, scope:| #) .*|\b\w+::\w+)/).forEach((part, index) => {
    if (index % 2) add(line, "span", /^\w+::/.test(part) ? "bold" : "dim", part);
    else line.append(printable(part));
  });
}

function showText(view, isCode) {
  const pane = byId("text");
  pane.replaceChildren();
  (report.texts[view.text] ?? view.notes.join("\n")).trimEnd().split("\n").forEach((text, index) => {
    const line = add(pane, "div", "line", isCode ? text : "");
    if (!isCode) showGraphLine(line, text);
    if (view.line_nodes?.[index]) line.dataset.node = view.line_nodes[index];
  });
}

const HELP = "Click a node, in the drawing or the text, for why it did or did not fuse.\n" +
  "Left and Right step through the passes; with Shift, through the idle ones too.\n" +
  "Drag to pan. Zoom with + and -, or with the wheel after a click in the drawing.";

function select(node) {
  if (report.run) return follow(node ? { step: state.step, node } : null);
  state.node = node;
  for (const old of document.querySelectorAll(".selected")) old.classList.remove("selected");
  const shown = `[data-node="${node}"]`;
  for (const element of document.querySelectorAll(shown)) element.classList.add("selected");
  const lines = [...byId("text").querySelectorAll(shown)];
  const shape = byId("drawing").querySelector(shown);
  if (!lines.some((line) => line.matches(":hover"))) reveal(byId("text"), lines[0]);
  if (shape) panTo(shape);

  const reason = report.texts[state.view.reasons?.[node]];
  const absent = "The report holds no reason for this node.";
  showScreen(byId("reason"), lines.length || shape ? reason ?? absent : HELP);
  byId("reason").className = lines.length || shape ? "" : "dim";
}

function showStep(index) {
  const { steps } = state.history;
  const step = steps[index];
  const { view } = steps.findLast((earlier, place) => place <= index && earlier.view);
  if (view !== state.view && !state.history.keeps_ids) state.node = 0;
  Object.assign(state, { step: index, view });
  byId("step-name").textContent = printable([...new Set([report.run ? "" : step.stage, step.name])].filter(Boolean).join(" / "));
  byId("step-summary").textContent = printable(step.view ? step.summary ?? "" : "changed nothing");
  byId("steps").querySelectorAll(".step").forEach((button, place) => {
    button.classList.toggle("current", place === index);
  });
  reveal(byId("steps"), byId("steps").querySelector(".current"));
  showDrawing(view);
  showList(byId("step-notes"), report.run ? [...view.notes, ...state.history.notes] : view.notes);
  if (report.run) return showLoggedStep();
  showText(view, step.is_code);
  for (const element of document.querySelectorAll("[data-node]")) {
    const mark = MARKS[step.view?.marks?.[element.dataset.node]];
    if (mark) element.classList.add(mark);
  }
  select(state.node);
}

function move(direction, stopsAtIdle = false) {
  const { steps } = state.history;
  let index = state.step + direction;
  while (steps[index] && !steps[index].view && !stopsAtIdle) index += direction;
  if (steps[index]) showStep(index);
}

function listSteps(steps) {
  const signs = { added: "+", removed: "-", regrouped: ">", changed: "~" };
  byId("steps").replaceChildren();
  steps.forEach((step, index) => {
    if (step.stage && step.stage !== steps[index - 1]?.stage) add(byId("steps"), "h2", "", step.stage);
    const button = add(byId("steps"), "button", step.view ? "step" : "step idle");
    add(button, "span", "", step.name);
    for (const [kind, sign] of Object.entries(signs))
      if (step[kind]) add(button, "small", kind, sign + step[kind]).title = kind;
    button.onclick = () => showStep(index);
  });
}

function showHistory(index) {
  state.history = report.histories[index];
  state.node = 0;
  report.plans.forEach((plan, place) => {
    byId("plans").children[place].classList.toggle("current", plan.history === index);
  });
  showList(byId("notes"), [...report.notes, ...(report.run ? [] : state.history.notes)]);
  byId("remarks").hidden = !byId("notes").children.length;
  listSteps(state.history.steps);
  showStep(state.history.start);
}

function listenToPointer() {
  const drawing = byId("drawing");
  let last = null, travel = 0;
  const pick = (event) => select(Number(event.target.closest("[data-node]")?.dataset.node ?? 0));
  byId("text").onclick = byId("kernels").onclick = pick;
  drawing.onclick = (event) => travel < 4 && pick(event);
  drawing.onpointerdown = (event) => ([last, travel] = [event, 0]);
  window.onpointerup = window.onpointercancel = () => (last = null);
  window.onpointermove = (event) => {
    if (!last || !picture()) return;
    travel += Math.hypot(event.x - last.x, event.y - last.y);
    pan(event.x - last.x, event.y - last.y);
    last = event;
  };
  // Until the drawing is chosen, the wheel goes on scrolling the page.
  drawing.onwheel = (event) => {
    if (!event.ctrlKey && document.activeElement !== drawing) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400), event);
  };
}

function listenToKeys() {
  const actions = [
    ["previous", ["ArrowLeft", "k", "K"], (event) => move(-1, event.shiftKey)],
    ["next", ["ArrowRight", "j", "J"], (event) => move(1, event.shiftKey)],
    ["zoom-in", ["+", "="], () => zoom(1.3)],
    ["zoom-out", ["-"], () => zoom(1 / 1.3)],
    ["zoom-fit", ["0"], () => frame()],
  ];
  if (report.run) actions.push(...RUN_ACTIONS);
  for (const [button, , act] of actions) byId(button).onclick = act;
  document.onkeydown = (event) => {
    const action = actions.find(([, keys]) => keys.includes(event.key));
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.matches("input, select")) return;
    event.preventDefault();
    byId("stepper").scrollIntoView({ block: "nearest" });
    action[2](event);
  };
}

// The findings and the timeline

function showFindings() {
  for (const finding of report.findings) {
    const section = add(byId("findings"), "section");
    if (finding.title) add(section, "h2", "", finding.title);
    showScreen(add(section, "pre"), finding.text);
    if (finding.entry !== undefined) linkFinding(section, finding);
  }
}

function showTimeline() {
  byId("timeline").hidden = !report.plans.length;
  for (const { first, last, event, guard } of report.calls) {
    const calls = first === last ? first : `${first}\u2013${last}`;
    add(byId("calls"), "span", `call ${event}`, `${calls} ${event}`).title = printable(guard ?? "");
  }
  for (const plan of report.plans) {
    const button = add(byId("plans"), "button", "plan");
    add(button, "strong", "", plan.title);
    add(button, "span", "", plan.summary ?? "");
    add(button, "span", "dim", plan.guard ?? "");
    button.disabled = plan.history === undefined;
    button.onclick = () => {
      showHistory(plan.history);
      byId("stepper").scrollIntoView({ block: "nearest" });
    };
  }
}

document.title = byId("name").textContent = printable(report.name);
showFindings();
if (report.run) showRun();
else showTimeline();
if (report.histories.length) {
  if (report.run) openEntry(report.run.entries.find((entry) => entry.history === 0), report.run.opens_at_one);
  else showHistory(0);
  listenToPointer();
  listenToKeys();
} else {
  byId("stepper").hidden = true;
  showList(byId("notes"), [...report.notes, "there is no graph here to step through"]);
}
