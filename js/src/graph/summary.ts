// Counts the nodes inside a box, by kind.

import { KINDS, type Kind } from "../model/document.ts";
import { getOrCreate } from "../util.ts";
import type { Box } from "./tree.ts";

export interface Summary {
  /** The number of nodes inside the box. A fusion or a loop counts as one. */
  count: number;
  kinds: [Kind, number][];
}

const summaries = new WeakMap<Box, Summary>();

export function summarize(box: Box): Summary {
  return getOrCreate(summaries, box, () => {
    const within = box.children.flatMap((child) => child.instructions());
    const all = within.map(({ frame, index }) => frame.hlo.operation(index).kind);
    const kinds = KINDS.map((kind): [Kind, number] => [kind, all.filter((k) => k === kind).length]);
    return { count: all.length, kinds: kinds.filter(([, count]) => count > 0) };
  });
}
