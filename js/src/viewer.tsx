// The viewer's entry point. It knows nothing of Jupyter.

import { effect } from "@preact/signals";
import { render } from "preact";
import { Engine } from "./graph/layout/engine.ts";
import { attachToHost } from "./host/embed.ts";
import { unpackDocument } from "./model/document.ts";
import type { Settings } from "./model/settings.ts";
import { App } from "./shell/App.tsx";
import { type Assets, ViewState } from "./state.ts";
import { TABS } from "./tabs/index.ts";
import type { Bytes } from "./util.ts";

declare const STYLES: string;

export interface Host {
  document: Bytes;
  assets: Assets;
  settings(): Settings;
  /** Called with each change that the user makes to the settings. */
  onChange?(changes: Partial<Settings>): void;
  /** Aborting this signal closes the view and frees its resources. */
  signal?: AbortSignal;
}

/** Draws the viewer into `root`. Returns a function that the host calls to change settings. */
export async function mount(
  root: HTMLElement,
  host: Host,
): Promise<(changes: Partial<Settings>) => void> {
  host.signal?.throwIfAborted();
  const engine = await Engine.use(host.assets.engine, host.signal);
  const document = await unpackDocument(host.document);
  host.signal?.throwIfAborted();
  const state = new ViewState(TABS, document, host.assets, engine, host.settings(), (c) =>
    host.onChange?.(c),
  );
  const cleanUps = [
    attachToHost(root, state),
    effect(() => {
      root.dataset.state = state.hasFailed.value ? "error" : state.isBusy.value ? "busy" : "ready";
    }),
    () => render(null, root),
  ];
  root.replaceChildren();
  render(
    <>
      <style>{STYLES}</style>
      <App state={state} />
    </>,
    root,
  );
  host.signal?.addEventListener("abort", () => {
    for (const cleanUp of cleanUps) cleanUp();
  });
  return (changes) => state.receive(changes);
}
