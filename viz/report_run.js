// What a report has only for a run of torch.compile: the timeline that report_run.c wrote, and
// following a node from step to step. report.js comes after this, and starts it.
"use strict";

const run = { entry: null, followed: null, rows: new Map(), bars: [], firstLine: 0 };
const NAMES_IN_TRAIL = 4, LINES_AT_ONCE = 2000;

// The timeline

const laneName = (entry) => report.run.lanes[entry.lane];
const entryName = (entry) => `${entry.id} ${entry.function}`.trim();

function addTags(parent, entry) {
  if (entry.ending) add(parent, "span", "tag ending", entry.ending);
  if (entry.cache) add(parent, "span", "tag", entry.cache);
}

function makeOpener(button, entry, step, line) {
  button.disabled = entry.history === undefined;
  if (button.disabled) button.title += `\nLeft out: irviz --plan ${entry.number} adds it`;
  button.onclick = () => {
    openEntry(entry, true, step);
    const source = state.history.steps.findIndex(({ name }) => name === "source");
    const node = state.history.steps[source]?.view.nodes.findIndex(([name]) => name === line);
    if (node > 0) follow({ step: source, node });
  };
}

function addBar(track, entry, kind, start, seconds) {
  const bar = add(track, "button", kind, seconds > report.run.span / 25 ? entryName(entry) : "");
  bar.style.left = `min(${(100 * start) / report.run.span}%, 100% - 4px)`;
  bar.style.width = `${(100 * seconds) / report.run.span}%`;
  bar.title = printable([entryName(entry), entry.took, entry.why, entry.ending].filter(Boolean).join("\n"));
  makeOpener(bar, entry, kind === "backward" ? "backward" : undefined);
  run.bars.push([bar, entry]);
}

function showAxis(axis, span) {
  const units = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600];
  const unit = units.find((seconds) => span / seconds < 10) ?? 3600 * Math.ceil(span / 36000);
  for (let tick = 0; tick * unit < span * 0.97; tick++) {
    const [size, name] = unit < 60 ? [1, "s"] : unit < 3600 ? [60, "min"] : [3600, "h"];
    const label = `${Number(((tick * unit) / size).toFixed(2))} ${name}`;
    add(axis, "span", "", label).style.left = `${(100 * tick * unit) / span}%`;
  }
}

function showChart() {
  const { lanes, entries, span } = report.run;
  byId("chart").hidden = !span;
  if (!span) return;
  const tracks = lanes.map((name) => {
    add(byId("lanes"), "span", "", name);
    return add(byId("lanes"), "div", "track");
  });
  for (const entry of entries) {
    const [start, seconds, ...backward] = entry.bars ?? [];
    if (entry.bars) addBar(tracks[entry.lane], entry, entry.kind, start, seconds);
    if (backward.length) addBar(tracks[entry.lane], entry, "backward", ...backward);
  }
  add(byId("lanes"), "span");
  showAxis(add(byId("lanes"), "div", "axis"), span);
}

function filterRows() {
  const words = byId("filter").value.toLowerCase(), lane = Number(byId("lane").value);
  for (const [entry, row] of run.rows)
    row.hidden = entry.lane !== lane || !row.textContent.toLowerCase().includes(words);
}

function showRows() {
  for (const entry of report.run.entries) {
    const row = add(byId("plans"), "button", `plan ${entry.kind}`);
    const head = add(row, "span", "row");
    add(head, "span", "id", entry.id);
    add(head, "strong", "", entry.function);
    add(head, "span", "dim", entry.at ? `at ${entry.at}` : "");
    add(head, "span", "", entry.took ?? "");
    const story = add(row, "span");
    add(story, "span", "why", `${entry.why} `);
    addTags(story, entry);
    row.title = printable(entry.place ?? "");
    makeOpener(row, entry);
    run.rows.set(entry, row);
  }
  report.run.lanes.forEach((name, lane) => (add(byId("lane"), "option", "", name).value = lane));
  byId("lane").hidden = report.run.lanes.length < 2;
  byId("filter").oninput = byId("lane").onchange = filterRows;
  filterRows();
}

function showRun() {
  document.body.classList.add("run");
  if (report.run.release) byId("subtitle").textContent = printable(`PyTorch ${report.run.release}`);
  byId("timeline").hidden = !report.run.entries.length;
  byId("filters").hidden = byId("heading").hidden = byId("trail").hidden = false;
  byId("reason").hidden = true;
  showChart();
  showRows();
}

function linkFinding(section, finding) {
  const entry = report.run.entries[finding.entry];
  const where = laneName(entry) ? ` in ${laneName(entry)}` : "";
  makeOpener(add(section, "button", "", `Open ${entryName(entry)}${where}`), entry, finding.step, finding.line);
}

function showHeading(entry) {
  const heading = byId("compilation");
  heading.replaceChildren();
  heading.className = entry.kind;
  add(heading, "span", "id", [laneName(entry), entry.id].filter(Boolean).join(", "));
  add(heading, "strong", "", entry.function);
  add(heading, "span", "dim", [entry.place?.replace(/.*\//, ""), entry.took].filter(Boolean).join(", "));
  add(heading, "span", "why", entry.why).title = printable(entry.why);
  addTags(add(heading, "span"), entry);
  add(heading, "span", "id", `--plan ${entry.number}`).title = "Opens it in irstep, and draws it in irviz";
}

// `wanted` is the name of a step or of a stage.
function openEntry(entry, scrolls, wanted) {
  Object.assign(run, { entry, followed: null });
  byId("lane").value = entry.lane;
  filterRows();
  for (const [other, row] of run.rows) row.classList.toggle("current", other === entry);
  for (const [bar, other] of run.bars) bar.classList.toggle("current", other === entry);
  if (scrolls) reveal(byId("plans"), run.rows.get(entry));
  showHeading(entry);
  showHistory(entry.history);
  const step = state.history.steps.findIndex(({ name, stage }) => [name, stage].includes(wanted));
  if (step >= 0) showStep(step);
  if (scrolls) byId("stepper").scrollIntoView({ block: "nearest" });
}

// It stays at the same step, so that two compilations can be compared.
function openNeighbour(direction) {
  const open = report.run.entries.filter((entry) => entry.history !== undefined);
  const next = open[open.indexOf(run.entry) + direction];
  if (next) openEntry(next, true, state.history.steps[state.step].name);
}

const RUN_ACTIONS = [
  ["earlier", ["["], () => openNeighbour(-1)],
  ["later", ["]"], () => openNeighbour(1)],
  ["to-overview", ["Escape"], () => window.scrollTo(0, 0)],
];

// Logged texts

const holdsKernels = () => Boolean(report.run) && /kernels/.test(state.history.steps[state.step].name);

// Comments, types and namespaces recede, and the names of statements stand out.
function showLoggedLine(line, text, isCode) {
  const quiet = isCode ? /((?:^\s*|\s\s)(?:#|\/\/) .*)/ : /(^\s*#.*|: "[^"]*"|torch\.ops\.|\.default\b)/;
  const name = !isCode && /^\s*\w+(?=:| = )/.exec(text)?.[0];
  if (name) add(line, "span", "bold", name);
  if (isCode && text.startsWith("! ")) line.classList.add("failed");
  text.slice(name?.length ?? 0).split(quiet).forEach((part, index) => {
    if (index % 2) add(line, "span", "dim", part);
    else line.append(printable(part));
  });
}

function addPager(label, first) {
  add(byId("text"), "button", "pager", label).onclick = (event) => {
    event.stopPropagation();
    const isLater = first > run.firstLine;
    showLines(first);
    markNodes();
    byId("text").scrollTop = isLater ? 0 : byId("text").scrollHeight;
  };
}

// A browser takes many seconds to lay out a long text, so it gets a page of it: that with `index`.
function showLines(index) {
  const pane = byId("text"), { view } = state, { is_code } = state.history.steps[state.step];
  const lines = report.texts[view.text].trimEnd().split("\n");
  const first = (run.firstLine = index - (index % LINES_AT_ONCE)), end = first + LINES_AT_ONCE;
  pane.replaceChildren();
  pane.classList.toggle("code", holdsKernels());
  pane.scrollTo(0, 0);
  if (first) addPager(`${first} earlier lines`, first - 1);
  lines.slice(first, end).forEach((text, offset) => {
    const line = add(pane, "div", "line");
    showLoggedLine(line, text, is_code);
    if (view.line_nodes[first + offset]) line.dataset.node = view.line_nodes[first + offset];
  });
  if (end < lines.length) addPager(`${lines.length - end} later lines`, end);
}

// They take the drawing's place. Gives whether there are any.
function showKernels(view) {
  const list = byId("kernels");
  list.replaceChildren();
  (holdsKernels() ? view.nodes : []).forEach(([name, , , operators], node) => {
    if (!node) return;
    const button = add(list, "button");
    button.dataset.node = node;
    add(button, "strong", "", name);
    add(button, "span", "dim", operators ?? "");
  });
  list.hidden = !list.children.length;
  return !list.hidden;
}

// Following a node

// As history_links does: by identity, and failing that by line of source.
function linksAt({ step, node }, target) {
  const { steps } = state.history;
  if (target === step) return { nodes: [node], isExact: true };
  const own = steps[step].view.nodes[node];
  const sharing = (field) => {
    const wanted = new Set(own[field]);
    return steps[target].view.nodes.flatMap((other, id) => (other[field].some((key) => wanted.has(key)) ? [id] : []));
  };
  const same = sharing(1);
  if (same.length) return { nodes: same, isExact: true };
  return { nodes: sharing(2), isExact: [step, target].some((end) => steps[end].name === "source") };
}

function showTrail(followed) {
  const trail = byId("trail");
  trail.replaceChildren();
  if (!followed) {
    add(trail, "span", "dim", "Click a line of source, a node or a kernel to follow it through each graph. " +
      "Left and Right change the step, and [ and ] the compilation.");
    return;
  }
  state.history.steps.forEach(({ name, view }, step) => {
    const { nodes, isExact } = linksAt(followed, step);
    if (!nodes.length) return;
    const column = add(trail, "div", step === state.step ? "here" : "");
    add(column, "h2", "", name);
    for (const node of nodes.slice(0, NAMES_IN_TRAIL)) {
      const [label, , , detail] = view.nodes[node];
      const button = add(column, "button", "", name === "source" ? `${label}  ${detail ?? ""}` : label);
      button.title = button.textContent;
      button.onclick = () => {
        showStep(step);
        revealNodes(new Set([node]));
      };
    }
    if (nodes.length > NAMES_IN_TRAIL) add(column, "small", "", `and ${nodes.length - NAMES_IN_TRAIL} more`);
    if (!isExact) add(column, "small", "guess", "by line only");
  });
}

// A folded box stands for a range of nodes.
function shows(element, nodes) {
  const first = Number(element.dataset.node), last = Number(element.dataset.last ?? first);
  return first === last ? nodes.has(first) : [...nodes].some((node) => first <= node && node <= last);
}

// Gives the followed node's links in this step.
function markNodes() {
  const { nodes, isExact } = run.followed ? linksAt(run.followed, state.step) : { nodes: [] };
  const linked = new Set(nodes);
  for (const element of byId("stepper").querySelectorAll("[data-node]")) {
    const isLinked = shows(element, linked);
    element.classList.toggle("selected", isLinked && isExact);
    element.classList.toggle("akin", isLinked && !isExact);
  }
  return linked;
}

function revealNodes(nodes) {
  const showing = (pane) => [...byId(pane).querySelectorAll("[data-node]")].filter((element) => shows(element, nodes));
  const line = state.view.line_nodes.findIndex((node) => nodes.has(node));
  if (line >= 0 && !showing("text").length) {
    showLines(line);
    markNodes();
  }
  for (const pane of ["text", "kernels"])
    if (!showing(pane).some((element) => element.matches(":hover"))) reveal(byId(pane), showing(pane)[0]);
  const [shape] = showing("drawing");
  if (shape) panTo(shape);
}

function follow(followed) {
  run.followed = followed;
  revealNodes(markNodes());
  showTrail(followed);
}

// With nothing to follow, a graph opens past its inputs, which may fill many screens.
function showLoggedStep() {
  const { nodes, line_nodes } = state.view, pane = byId("text");
  const body = state.history.steps[state.step].is_code ? -1 : nodes.findIndex(([, , lines]) => lines.length);
  showLines(Math.max(line_nodes.indexOf(body), 0));
  const top = pane.querySelector(`[data-node="${body}"]`)?.offsetTop ?? 0;
  if (top > pane.clientHeight / 2) pane.scrollTop = top - 40;
  follow(run.followed);
}
