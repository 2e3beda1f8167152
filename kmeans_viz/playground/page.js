// The front end on a saved page. A recording handles its events until Python has loaded in a worker.

import { EventChannel } from "../widgets/channel.js";
import { appendElement, downloadText } from "../widgets/controls.js";
import { FrontEnd } from "../widgets/front_end.js";
import { PageStorage } from "./storage.js";

const STALL_TIMEOUT_MS = 20_000;

async function decodeContent(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// Substitutes for Python. It supports only navigating the steps and downloading the points.
class Recording {
  constructor({ parts, layouts, first, groups, setup }) {
    Object.assign(this, { parts, layouts, groups, index: first, csv: setup.csv, reports: layouts[0] });
  }

  // Returns a report, or undefined for an event that needs Python.
  handleEvent({ type, x, y, name, value }) {
    const [previousIndex, last] = [this.index, this.reports.length - 1];
    if (type === "go") {
      // The middle of a long run may be omitted, so only the result's index can differ from its step's.
      const index = { next: previousIndex + 1, back: previousIndex - 1, first: 0, last }[value] ?? value;
      this.index = Math.min(Math.max(index, 0), last);
    } else if (type === "hello" || type === "resize") this.reports = this.layouts.at(x < 1.3 * y ? -1 : 0);
    else if (name !== "download") return;
    const report = { ...this.reports[this.index], download: name && this.csv };
    if (value !== "next" || this.index === previousIndex) Object.assign(report, { frames: report.frames.slice(-1), motion: 0 });
    if (type !== "hello") return report;
    const frames = [{ ...report.frames[0], add: this.parts }];
    return { ...report, fresh: true, frames, state: { ...report.state, groups: this.groups } };
  }
}

// A page with no origin, as when opened from a file, cannot start a module from a blob.
function startWorker(code) {
  const type = "text/javascript";
  const hasNoOrigin = location.protocol === "file:" || origin === "null";
  const url = hasNoOrigin ? `data:${type},${encodeURIComponent(code)}` : URL.createObjectURL(new Blob([code], { type }));
  return new Worker(url, { type: "module" });
}

const content = await decodeContent(document.getElementById("content").textContent);
const { labels } = content;
const recording = new Recording(content);
const main = document.querySelector("main");
// An inline frame has no address of its own, so it uses that of its host.
const pageUrl = new URL(location.protocol === "about:" ? document.baseURI : location.href);
const storage = new PageStorage(`kmeans_viz ${pageUrl.pathname}`);
const storedRecords = storage.readRecords();
const hasLink = () => location.hash.startsWith(content.fragmentPrefix);
let channel; // once Python is ready
let hasPendingEdit = false; // whether Python has yet to report on an event that may change the history
let messagesInFlight = 0;

main.replaceChildren();
const frontEnd = new FrontEnd(main, (event) => {
  if (event.name === "choose-board") return fileInput.click();
  if (event.name === "forget" && !confirm(labels.forget)) return;
  hasPendingEdit ||= Boolean(channel) && ["up", "set"].includes(event.type);
  if (channel) return channel.post(event);
  const report = recording.handleEvent(event);
  if (report) frontEnd.applyReport(report);
});
frontEnd.applyReport(recording.handleEvent({ type: "hello", x: 2, y: 1 })); // the controls come first, as they determine the picture's size
frontEnd.sidebar.append(main.querySelector(".kv-board"));
frontEnd.requestState();
if (frontEnd.state.last && !hasLink() && !matchMedia("(prefers-reduced-motion: reduce)").matches) frontEnd.play();

function createMessage(className, role) {
  const node = appendElement(frontEnd.note.parentNode, "div", className, { role });
  frontEnd.note.before(node);
  return node;
}

const loadingStatus = createMessage("kv-loading", "status");
const progress = appendElement(loadingStatus, "progress", "", { value: 0, ariaLabel: labels.loading });
const loadingText = appendElement(loadingStatus, "span", "", { textContent: labels.loading });
const storageStatus = createMessage("kv-status kv-unsaved", "alert");
const linkStatus = createMessage("kv-link", "status");

// Boards and storage

const fileInput = appendElement(main, "input", "", { type: "file", accept: ".json,application/json", hidden: true });
fileInput.onchange = async () => {
  const [file] = fileInput.files;
  if (file) setControl("open-board", await file.slice(0, content.maxBoardBytes + 1).text());
  fileInput.value = "";
};

function setControl(name, value) {
  frontEnd.pause();
  channel.post({ type: "set", name, value });
}

// The fragment is then removed, so that a reload resumes the reader's work instead of opening the link again.
function openLink() {
  if (!channel || !hasLink()) return;
  setControl("open-link", location.hash);
  history.replaceState(null, "", location.href.split("#")[0]);
}

async function copyLink(fragment) {
  const link = pageUrl.href.split("#")[0] + fragment;
  const isCopied = await navigator.clipboard?.writeText(link).then(() => true, () => false);
  linkStatus.replaceChildren(isCopied ? labels.copied : labels.uncopied);
  const input = appendElement(linkStatus, "input", "", { value: link, readOnly: true, ariaLabel: labels.uncopied });
  input.onfocus = () => input.select();
  if (!isCopied) input.focus();
}

async function storeRecords(records) {
  const isStored = await storage.writeRecords(records);
  storageStatus.textContent = !isStored && storage.hasUnsavedRecords ? labels.unsaved : "";
}

function applyPythonReport(report) {
  if (report.store) storeRecords(report.store);
  if (report.store || report.board) linkStatus.replaceChildren();
  if (report.fragment) copyLink(report.fragment);
  if (report.board) downloadText("board.json", "application/json", report.board);
  frontEnd.applyReport(report);
}

addEventListener("hashchange", openLink);
addEventListener("beforeunload", (event) => (hasPendingEdit || storage.hasUnsavedRecords) && event.preventDefault());

// Python

function showFailure(message) {
  main.dataset.python = "failed";
  loadingStatus.replaceChildren(hasLink() ? `${message} ${labels.unopened}` : message);
  loadingStatus.role = "alert";
}

function startPython(runtime) {
  const worker = startWorker(content.worker);
  let stallTimer;
  const resetStallTimer = () => {
    clearTimeout(stallTimer);
    loadingText.textContent = labels.loading;
    stallTimer = setTimeout(() => (loadingText.textContent = labels.stalled), STALL_TIMEOUT_MS);
  };
  const handleError = (error) => {
    console.error(error);
    worker.terminate();
    showFailure(labels.failed);
  };
  const sendEvents = (events) => {
    messagesInFlight += 1;
    worker.postMessage(JSON.stringify(events));
  };
  const connectChannel = async () => {
    const records = await storedRecords;
    channel = new EventChannel(sendEvents, () => frontEnd.showWarning(labels.slow));
    frontEnd.requestState(frontEnd.state.index);
    if (Object.keys(records).length) setControl("restore", records);
    openLink();
  };
  worker.onerror = (event) => handleError(event.message);
  worker.onmessage = ({ data }) => {
    if ("progress" in data) {
      progress.value = data.progress;
      resetStallTimer();
    } else if (data.ready) connectChannel();
    else if (!channel) handleError(data.error);
    else {
      frontEnd.showWarning(data.error && labels.broken);
      if (data.error) console.error(data.error);
      else applyPythonReport(JSON.parse(data.report));
      messagesInFlight -= 1;
      channel.acknowledge(); // sends any queued events
      if (messagesInFlight) return;
      hasPendingEdit = false;
      loadingStatus.remove();
      main.dataset.python = "ready";
    }
  };
  resetStallTimer();
  const { sources, setup, numpy, font } = content;
  worker.postMessage({ runtime, numpy, font, sources, setup: JSON.stringify(setup) });
}

main.dataset.python = "loading";
try {
  const runtime = new URL(content.runtime, document.baseURI);
  if (runtime.protocol === "file:") showFailure(`${labels.failed} ${labels.unserved}`);
  else startPython(runtime.href);
} catch (error) {
  console.error(error); // a host page may forbid workers
  showFailure(labels.failed);
}
