// These tests use the same vectors as tests/ir/test_queries.py, which checks Python's queries.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { unpackDocument } from "../src/model/document.ts";
import { extract } from "../src/model/extract.ts";
import { Hlo } from "../src/model/hlo.ts";
import { ancestors, descendants, neighbourhood, paths } from "../src/model/queries.ts";
import { search } from "../src/model/search.ts";

const PACK = `import sys, hloviz_nb, hloviz_nb.document.packing as d
sys.stdout.buffer.write(d.pack_document(hloviz_nb.load_hlo(sys.argv[1])._run).whole)`;

const fixture = (name) => `${import.meta.dirname}/../../tests/fixtures/${name}`;
const packed = execFileSync("python", ["-c", PACK, fixture("queries.hlo")]);
const hlo = new Hlo((await unpackDocument(packed)).programs[0].stages[0].hlo);
const names = (found) => found.map((i) => hlo.name(i));
const find = (name) => hlo.find(name);

const QUERIES = {
  search: async (text) =>
    names((await search(hlo, text)).filter(Number.isInteger).sort((a, b) => a - b)),
  neighbourhood: (name, width, boundary) =>
    names(neighbourhood(hlo, find(name), width, boundary.map(find))),
  paths: (a, b) => names(paths(hlo, find(a), find(b))),
  ancestors: (name) => names(ancestors(hlo, find(name))),
  descendants: (name) => names(descendants(hlo, find(name))),
  extract: (name, height) =>
    extract(hlo, find(name), height ?? undefined)
      .trimEnd()
      .split("\n"),
};

for (const { query, args, expected } of JSON.parse(readFileSync(fixture("queries.json")))) {
  test(`${query} ${JSON.stringify(args)}`, async () =>
    assert.deepEqual(await QUERIES[query](...args), expected));
}
