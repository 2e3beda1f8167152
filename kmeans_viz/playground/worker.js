// Runs the playground's Python under Pyodide, in a worker, so that the page stays responsive.

const DOWNLOAD_BYTES = 15.5e6; // roughly: Python, its library and numpy
const DOWNLOAD_FRACTION = 0.85; // of the loading time
const HOME_DIRECTORY = "/home/pyodide";

const postError = (error) => postMessage({ error: String(error) });

// Pyodide reports no progress, and hangs if a download fails, so intercept its requests.
function trackDownloads() {
  const originalFetch = fetch;
  let bytes = 0;
  const countBytes = async (response) => {
    if (!response.ok) throw new Error(`${response.url}: ${response.status}`);
    const reader = response.clone().body.getReader();
    for (let chunk; (chunk = (await reader.read()).value); ) {
      bytes += chunk.length;
      postMessage({ progress: DOWNLOAD_FRACTION * Math.min(bytes / DOWNLOAD_BYTES, 1) });
    }
  };
  self.fetch = (...request) => {
    const response = originalFetch(...request);
    response.then(countBytes).catch(postError);
    return response;
  };
  const originalInstantiate = WebAssembly.instantiateStreaming;
  WebAssembly.instantiateStreaming = (...parts) => originalInstantiate(...parts).catch(postError);
}

// Returns a function that gives a text's width in ems, in the font that the renderer uses.
function createTextMeasurer(font) {
  const context = new OffscreenCanvas(1, 1).getContext("2d");
  return (text, bold) => {
    context.font = `${bold ? "bold " : ""}100px ${JSON.stringify(font)}, Verdana, sans-serif`;
    return context.measureText(text).width / 100;
  };
}

// Returns the function that handles events.
async function loadEventHandler({ runtime, numpy, font, sources, setup }) {
  // A directory filled after saving holds either PyPI's wheel or the one in Pyodide's lock file.
  const hasWheel = numpy && (await fetch(runtime + numpy, { method: "HEAD" })).ok;
  trackDownloads();
  const { loadPyodide } = await import(`${runtime}pyodide.mjs`);
  const packages = [hasWheel ? runtime + numpy : "numpy"];
  const python = await loadPyodide({ indexURL: runtime, packageBaseUrl: runtime, packages });
  postMessage({ progress: 0.92 });
  const decompress = python.runPython("import base64, bz2\nlambda data: bz2.decompress(base64.b64decode(data)).decode()");
  for (const [path, code] of Object.entries(JSON.parse(decompress(sources)))) {
    python.FS.mkdirTree(`${HOME_DIRECTORY}/${path.slice(0, path.lastIndexOf("/"))}`);
    python.FS.writeFile(`${HOME_DIRECTORY}/${path}`, code);
  }
  return python.pyimport("kmeans_viz.playground.serialization").create_event_handler(setup, createTextMeasurer(font));
}

onmessage = async ({ data }) => {
  try {
    const handleEvents = await loadEventHandler(data);
    onmessage = ({ data }) => {
      try {
        postMessage({ report: handleEvents(data) });
      } catch (error) {
        postError(error);
      }
    };
    postMessage({ ready: true });
  } catch (error) {
    postError(error);
  }
};
