// The start-up code that `page.ts` and `widget.ts` share. It runs before the viewer is loaded.

import { type Bytes, messageOf, scriptUrl } from "../util.ts";

export type Viewer = typeof import("../viewer.tsx");

export async function importViewer(packed: Bytes): Promise<Viewer> {
  const url = await scriptUrl(packed);
  try {
    return await import(url);
  } finally {
    URL.revokeObjectURL(url);
  }
}

/**
 * Creates the root element at once, so that the page does not jump, and then calls `start`. If that
 * fails, the root shows the error.
 */
export async function startIn(
  parent: Element,
  height: string,
  start: (root: HTMLElement) => Promise<void>,
): Promise<void> {
  const root = parent.appendChild(document.createElement("div"));
  root.className = "hloviz";
  root.dataset.state = "busy";
  root.style.height = height;
  root.textContent = "Loading the HLO viewer …";
  try {
    await start(root);
  } catch (error) {
    root.dataset.state = "error";
    root.style.height = "";
    root.textContent = `The HLO viewer could not start. ${messageOf(error)}`;
    throw error;
  }
}
