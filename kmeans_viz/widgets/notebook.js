// The anywidget entry point, which connects a front end to its controller in the Jupyter kernel.

import { EventChannel } from "./channel.js";
import { appendElement } from "./controls.js";
import { FrontEnd } from "./front_end.js";

const DRAG_THROTTLE_MS = 36;

function render({ model, el }) {
  const viewId = Math.random(); // a widget can have several views, and each receives every report
  let hasFullState = false;
  let isDisconnected = false;
  const handleDisconnect = () => {
    isDisconnected = true;
    frontEnd.showWarning(frontEnd.state.labels.stopped);
    frontEnd.node.classList.add("kv-stopped");
  };
  const sendEvents = (events) => {
    try {
      model.send({ events, view: viewId });
    } catch {
      handleDisconnect();
    }
  };
  const handleTimeout = () => isDisconnected || frontEnd.showWarning(frontEnd.state.labels.timeout);
  const channel = new EventChannel(sendEvents, handleTimeout, DRAG_THROTTLE_MS);
  const frontEnd = new FrontEnd(el, (event) => isDisconnected || channel.post(event));

  // `report.answers` is the ID of the view whose events caused it.
  const handleReport = (report) => {
    hasFullState ||= report.fresh;
    if (report.answers === undefined) frontEnd.pause(); // the change came from Python or from the ipywidgets slider
    if (report.answers !== viewId) delete report.download;
    frontEnd.showWarning();
    if (hasFullState && report.frames) frontEnd.applyReport(report);
    if (report.answers === viewId) channel.acknowledge();
  };
  // The event does not carry the connection state, but the enclosing box has a class for it.
  const checkConnection = () => setTimeout(() => el.closest(".jupyter-widgets-disconnected") && handleDisconnect());

  el.classList.add("kv-front");
  const still = `.kv-still-${CSS.escape(model.get("key"))}`;
  appendElement(el, "style").textContent = `${still} { display: none; } .jp-OutputArea-child:has(${still}) { display: none; }`;
  frontEnd.applyReport(model.get("initial_report"));
  model.on("msg:custom", handleReport);
  model.on("comm_live_update", checkConnection);
  checkConnection();
  const frameRequest = requestAnimationFrame(() => frontEnd.requestState());

  return () => {
    cancelAnimationFrame(frameRequest);
    model.off("msg:custom", handleReport);
    model.off("comm_live_update", checkConnection);
    channel.close();
    frontEnd.close();
  };
}

export default { render };
