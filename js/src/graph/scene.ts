// What is on screen for one focus and one set of open boxes: nodes, clusters and edges.

import { getOrCreate } from "../util.ts";
import { hideEdges } from "./hideEdges.ts";
import type { Link } from "./layout/dag.ts";
import { type Box, ComputationBox, InstructionBox, ResultBox, SelectorBox } from "./tree.ts";
import { type Input, Wiring } from "./wiring.ts";

export interface SceneNode {
  box: Box;
  /** The boxes outside the focus that feed this node. */
  outsiders: Set<Box>;
  /** One input for each operand, if the node is an instruction. */
  inputs: Input[];
  /** The indices of the elements of the focus's result tuple that come from this node. */
  results: number[];
}

/** `from` and `to` index the scene's nodes. */
export interface SceneEdge extends Link {
  /** The operand numbers that this edge supplies. It is empty if their order does not matter. */
  operands: number[];
  isHidden: boolean;
}

export interface Scene {
  focus: Box;
  nodes: SceneNode[];
  /** The open boxes. Each comes before the boxes inside it. */
  clusters: Box[];
  edges: SceneEdge[];
}

// The order of a fusion's operands means nothing, and a loop has a single tuple as its operand.
const ORDER_IS_IRRELEVANT = new Set(
  "add multiply maximum minimum and or xor fusion while".split(" "),
);

export function buildScene(focus: Box, open: ReadonlySet<Box>): Scene {
  const wiring = new Wiring(focus, open);
  const scene: Scene = { focus, nodes: [], clusters: [], edges: [] };
  const visit = (parent: Box) => {
    for (const box of parent.children) {
      if (open.has(box)) {
        scene.clusters.push(box);
        visit(box);
      } else if (!wiring.isBypassed(box)) {
        scene.nodes.push({ box, outsiders: new Set(), inputs: [], results: [] });
      }
    }
  };
  visit(focus);

  const indices = new Map(scene.nodes.map(({ box }, n) => [box, n]));
  const nodeAround = (box: Box | null): number | undefined =>
    box ? (indices.get(box) ?? nodeAround(box.parent)) : undefined;
  const aroundFocus = new Set(focus.path);

  scene.nodes.forEach((node, to) => {
    const { box } = node;
    const isSingle =
      box instanceof InstructionBox || box instanceof SelectorBox || box instanceof ResultBox;
    const inputs = isSingle ? wiring.inputs(box) : wiring.inputsOfGroup(box);
    if (isSingle) node.inputs = inputs;
    const isNumbered =
      box instanceof InstructionBox &&
      inputs.length > 1 &&
      box.results.length === 0 &&
      !ORDER_IS_IRRELEVANT.has(box.opcode);
    const edges = new Map<number, SceneEdge>();
    inputs.forEach((input, position) => {
      for (const source of input.boxes) {
        const from = nodeAround(source);
        if (from === undefined) {
          node.outsiders.add(source.path.find((b) => !aroundFocus.has(b)) ?? source);
        } else if (from !== to) {
          const edge = getOrCreate(edges, from, () => ({
            from,
            to,
            operands: [],
            isHidden: false,
          }));
          if (isNumbered && !edge.operands.includes(position)) edge.operands.push(position);
        }
      }
    });
    scene.edges.push(...edges.values());
  });

  const inner = focus instanceof InstructionBox ? focus.innerFrames : [];
  const frame =
    focus instanceof ComputationBox ? focus.frame : inner.find((f) => f.owner === focus);
  (frame ? wiring.results(frame) : []).forEach(({ boxes }, position) => {
    for (const n of new Set(boxes.map(nodeAround))) scene.nodes[n ?? -1]?.results.push(position);
  });
  if (!frame?.isExcerpt) hideEdges(scene);
  return scene;
}
