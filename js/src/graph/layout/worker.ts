// Runs Graphviz in a worker or, if the page forbids workers, on the page's own thread.

import "./announce.ts";
import { instance } from "@viz-js/viz";

export type Reply = { json: string } | { error: string };
export interface InPage {
  hlovizLayOut?: (dot: string) => Promise<Reply>;
}

const WARM_UP_SIZES = [2, 8, 12, 16, 16, 16, 16, 16];
const graphviz = instance();
let isAsked = false;

async function layOut(dot: string): Promise<Reply> {
  try {
    return { json: (await graphviz).renderString(dot, { format: "json0" }) };
  } catch (error) {
    return { error: String(error) };
  }
}

/** A chain in an open box, with some long edges. */
function sample(size: number): string {
  const header = '<<table fixedsize="true" width="99" height="38"><tr><td></td></tr></table>>';
  const edges = Array.from({ length: size }, (_, n) => `n${n} -> n${n + 1} n${n % 3} -> n${n + 3}`);
  const style = 'newrank=true node [shape=box fixedsize=true label=""]';
  return `digraph { ${style} subgraph cluster0 { label=${header} ${edges.join(" ")} } a -> n0 }`;
}

/**
 * The browser compiles Graphviz as it runs, so the first layouts take four times as long. While a
 * large document is being unpacked, there is time to have those done.
 */
async function warmUp(): Promise<void> {
  await graphviz;
  for (const size of WARM_UP_SIZES) {
    await new Promise((resume) => setTimeout(resume));
    if (isAsked) return;
    await layOut(sample(size));
  }
}

if ("document" in globalThis) (globalThis as InPage).hlovizLayOut = layOut;
else {
  self.onmessage = async ({ data }: MessageEvent<string>) => {
    isAsked = true;
    self.postMessage(await layOut(data));
  };
  warmUp().catch(() => {}); // the first layout reports a failure
}
