// The types of the document. `make schema` generates this file, so do not edit it.
// hloviz_nb/document/schema.py and hloviz_nb/document/parts/ define and explain every field.

export interface HloDocument {
  paths: [string, string][];
  programs: Program[];
  version: number;
}
export interface Program {
  backend: string | null;
  code?: CodeLine[];
  comparison?: ComparisonData | null;
  compiles?: Compile[] | null;
  findings?: Finding[];
  name: string;
  notes: string[];
  options?: string | null;
  passes?: PassData | null;
  share?: number | null;
  signature: string;
  stages: Stage[];
  summary?: Claim[] | null;
  withoutValues?: [string, string][];
}
export interface CodeLine {
  file: string;
  function: string | null;
  isGone: boolean;
  isLibrary?: boolean;
  line: number;
  text: string | null;
}
export interface ComparisonData {
  changes: ChangeData;
  figures: ComparedTotal[];
  headline: string;
  hlo: ModuleData;
  /**
   * @minItems 2
   * @maxItems 2
   */
  labels: [string, string];
  notes: string[];
  stage: string;
}
/**
 * How a later module differs from an earlier one.
 */
export interface ChangeData {
  changed: {
    [k: string]: string;
  };
  earlier: number[];
}
export interface ComparedTotal {
  after: string;
  before: string;
  name: string;
  trend: number;
}
export interface ModuleData {
  attributes: Attribute[];
  calls: {
    [k: string]: Call[];
  };
  computations: ComputationData[];
  entry: number;
  firstOpen?: number[];
  frameTables: string;
  header: string;
  instructions: Instructions;
  operations: Operation[];
  origins: Origin[];
  results?: Result[];
  shapes: Shape[];
  sources: Source[];
}
export interface Attribute {
  key: string;
  needs:
    | ("backend_config" | "extra_attributes" | "layouts" | "metadata" | "operand_shape" | "percent")
    | null;
  short: ShortValue | null;
  value: string;
}
/**
 * The value to print while the toggle ``without`` is off.
 */
export interface ShortValue {
  value: string;
  without:
    "backend_config" | "extra_attributes" | "layouts" | "metadata" | "operand_shape" | "percent";
}
export interface Call {
  computation: number;
  operand?: number | null;
  role?: string;
}
export interface ComputationData {
  count: number;
  items: (number | Group)[];
  name: string;
  root: number;
  trailer: string;
}
/**
 * A box in the outline.
 */
export interface Group {
  basis: "arguments" | "function" | "part" | "run" | "scope" | "unscoped" | "unused" | "weights";
  direction: ("backward" | "forward" | "update") | null;
  items: (number | Group)[];
  label: string;
  path: string;
}
/**
 * Columns with one entry for each instruction.
 */
export interface Instructions {
  attributes: number[][];
  host: number[];
  literal: (string | null)[];
  name: string[];
  operands: number[][];
  operation: number[];
  origin: number[];
  shape: number[];
}
export interface Operation {
  kind:
    | "communication"
    | "control"
    | "custom"
    | "elementwise"
    | "input"
    | "matmul"
    | "movement"
    | "plumbing"
    | "reduce";
  opcode: string;
  title: string;
}
export interface Origin {
  calls?: string[];
  frames?: number[];
  opName: string | null;
  stack: number[];
}
/**
 * A branch of the pytree of results.
 */
export interface Result {
  inside: Result[] | number;
  label: string;
}
export interface Shape {
  bare: string;
  bytes: number | null;
  elements: number[] | null;
  layout: string;
  text: string;
}
/**
 * One frame of a call stack.
 */
export interface Source {
  code?: number | null;
  file: string;
  function: string | null;
  line: number;
  text: string | null;
}
export interface Compile {
  cause: string;
  compileSeconds: number;
  count: number;
  function: string;
  isAgain: boolean;
  isCached: boolean;
  isOwn: boolean;
  line: string | null;
  lowerSeconds: number;
  traceSeconds: number;
}
export interface Finding {
  code: number | null;
  instructions: number[];
  isInferred?: boolean;
  message: string;
  rule: string;
  severity: "note" | "warning";
  stage: string;
}
export interface PassData {
  attributes: Attribute[];
  instructions: Instructions;
  isAsked: boolean;
  operations: Operation[];
  optimized: ChangeData | null;
  origins: Origin[];
  shapes: Shape[];
  sources: Source[];
  steps: Step[];
}
export interface Step {
  calls: {
    [k: string]: Call[];
  };
  changes: ChangeData | null;
  computations: ComputationData[];
  entry: number;
  name: string;
  pipeline: string;
  rows: number[];
}
/**
 * Has `text`, or `hlo` and the parts. A jaxpr has both, and `hlo` is its graph.
 */
export interface Stage {
  cost?: Cost;
  flame?: Flame;
  hlo?: ModuleData;
  kernels?: number | null;
  machineCode?: MachineCode | null;
  memory?: Memory | null;
  mesh?: Mesh | null;
  name: string;
  text?: string;
  time?: Time | null;
  timeline?: Timeline | null;
}
export interface Cost {
  callingLines: CostRow[];
  chip?: string;
  estimates?: number[];
  functions?: CostRow[];
  kernels: CostRow[];
  lines: CostRow[];
  notes: string[];
  peaks?: [number, number] | null;
  repeats: {
    [k: string]: number[];
  };
  scopes: CostRow[];
  /**
   * @minItems 4
   * @maxItems 4
   */
  total: [number, number, number, boolean];
  unknownLoops: number[];
  work: number[];
  works: [number, number, number, boolean][];
}
export interface CostRow {
  code: number | null;
  function?: string;
  instruction: number;
  isInferred?: boolean;
  runs?: number;
  scope?: string;
  seconds?: number;
  /**
   * @minItems 4
   * @maxItems 4
   */
  work: [number, number, number, boolean];
}
export interface Flame {
  scope: FlameNode[];
  stack: FlameNode[];
}
export interface FlameNode {
  /**
   * @minItems 4
   * @maxItems 4
   */
  amounts: [number, number, number, number];
  children?: FlameNode[];
  code: number | null;
  direction?: "backward" | "forward";
  instruction: number;
  isInferred?: boolean;
  isLibrary?: boolean;
  kernels?: number[];
  name: string;
}
export interface MachineCode {
  kernels: {
    [k: string]: Kernel;
  };
  summary: string;
}
export interface Kernel {
  assembly: string | null;
  llvm: string | null;
  summary: string;
  triton?: string | null;
}
export interface Memory {
  aliases: number;
  arguments: number;
  buffers: Buffer[];
  curve: [number, number, number][];
  isEstimated: boolean;
  note: string | null;
  outputs: number;
  peakBytes: number;
  scratch?: Scratch | null;
  steps: number;
  temporaries: number;
}
export interface Buffer {
  argument?: string | null;
  bytes: number;
  code: number | null;
  instruction: number;
  isInferred?: boolean;
  purpose?:
    "argument" | "intermediate" | "loop state" | "result" | "saved for backward" | "workspace";
  role: string;
  scope?: string | null;
  shape: string;
}
/**
 * The library kernel that may allocate the most outside XLA's plan.
 */
export interface Scratch {
  bytes: number;
  code: number | null;
  instruction: number;
  isInferred?: boolean;
}
export interface Mesh {
  axes: [string, number][];
  collectives: Collective[];
  devices: number;
  tilingOf: {
    [k: string]: number;
  };
  tilings: Tiling[];
}
export interface Collective {
  axes: string[];
  bytes: number;
  code: number | null;
  groupCount: number;
  groupSize?: number;
  groups: number[][];
  instruction: number;
  isExact: boolean;
  isInferred?: boolean;
  kind: string;
  moves?: string;
  trips: number;
}
export interface Tiling {
  grid: number[];
  holders: number[][];
  label: string;
}
export interface Time {
  betweenKernels?: number;
  kernelSeconds: number;
  notes?: string[];
  runs: number;
  seconds: {
    [k: string]: number;
  };
  unmatched?: number;
  wallSeconds: number;
}
export interface Timeline {
  communication: [number | null, number, number][];
  compute: [number | null, number, number][];
  exposed: [number, number][];
  exposedSeconds: number;
  idle: [number, number][];
  idleSeconds: number;
  seconds: number;
}
export interface Claim {
  basis: "estimated" | "from XLA" | "measured";
  code: number | null;
  instruction: number | null;
  stage: string;
  text: string;
  topic: "change" | "compile" | "memory" | "time";
}
