// Packs and unpacks the document that Python writes. schema.gen.ts has its types.

import { type Bytes, gunzip, gzip } from "../util.ts";
import type { Group, HloDocument, Operation, Stage } from "./schema.gen.ts";

const VERSION = 1;

export type Item = number | Group;

export type Kind = Operation["kind"];

export const KIND_NAMES: Record<Kind, string> = {
  input: "Input",
  matmul: "Matmul",
  reduce: "Reduction",
  elementwise: "Elementwise",
  movement: "Data movement",
  control: "Control flow",
  communication: "Communication",
  custom: "Custom call",
  plumbing: "No work",
};

export const KINDS = Object.keys(KIND_NAMES) as Kind[];

/** Whether XLA has optimized the stage, and so fused it. Only such a stage has a kernel count. */
export function isOptimized(stage: Stage): boolean {
  return stage.kernels != null;
}

export async function unpackDocument(packed: Bytes): Promise<HloDocument> {
  const document: HloDocument = JSON.parse(await gunzip(packed));
  if (document.version > VERSION) {
    throw new Error("This view was made by a newer hloviz-nb. Upgrade it and reload the page.");
  }
  return document.run ? document : withRun(document);
}

/** Migrates a document from before there was a run, in which each program had all the compiles. */
function withRun(document: HloDocument): HloDocument {
  const { programs } = document;
  const compiles = programs[0]?.compiles?.map(({ isOwn, ...compile }, row) => ({
    ...compile,
    programs: programs.flatMap((program, n) => (program.compiles?.[row]?.isOwn ? n : [])),
  }));
  return { ...document, run: { notes: [], compiles } };
}

/** Packs a document with its absolute paths replaced by their short forms. */
export function packForSharing(document: HloDocument): Promise<Bytes> {
  const shorten = (text: string) =>
    document.paths.reduce((result, [path, short]) => result.split(path).join(short), text);
  const replacer = (_: string, value: unknown) =>
    typeof value === "string" ? shorten(value) : value;
  return gzip(JSON.stringify({ ...document, paths: [] }, replacer));
}
