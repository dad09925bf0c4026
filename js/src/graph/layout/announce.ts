// Tells the page that the worker is running, before Graphviz takes its time to load.

if (!("document" in globalThis)) self.postMessage(null);
