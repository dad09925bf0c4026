// Finds where edges start, by following values through folded instructions and across the borders
// of open boxes.

import { at, getOrCreate } from "../util.ts";
import { arraysIn, type Box, type Frame, InstructionBox, ResultBox, SelectorBox } from "./tree.ts";

/** Where one operand comes from. */
export interface Input {
  boxes: InstructionBox[];
  /** The sources that have no node: folded constants and parameters, and what an excerpt omits. */
  folded: number[];
}

interface Value {
  frame: Frame;
  instruction: number;
  /** The tuple indices that are still to be applied to the value. */
  path: number[];
}

export class Wiring {
  private readonly focus: Box;
  private readonly open: ReadonlySet<Box>;
  private readonly doesWork = new Map<Frame, boolean>();

  constructor(focus: Box, open: ReadonlySet<Box>) {
    this.focus = focus;
    this.open = open;
  }

  /**
   * Whether a box is a parameter that is not drawn. In a box that is open in place, edges skip the
   * parameters, unless the box holds nothing else.
   */
  isBypassed(box: Box): boolean {
    if (!isParameter(box) || !this.isInPlace(box.frame)) return false;
    const { frame } = box;
    return getOrCreate(this.doesWork, frame, () => ![...frame.boxes.values()].every(isParameter));
  }

  inputs(box: InstructionBox | SelectorBox | ResultBox): Input[] {
    if (box instanceof ResultBox) {
      const { frame } = box.tuple;
      return (arraysIn(box) ?? []).map((instruction) =>
        this.followBack({ frame, instruction, path: [] }),
      );
    }
    if (box instanceof SelectorBox) return this.inputs(box.conditional).slice(0, 1);
    const { frame, index } = box;
    if (box.opcode === "parameter") {
      return this.argument({ frame, instruction: index, path: [] }).map((v) => this.followBack(v));
    }
    return operandsOf(box).map((value) =>
      value ? this.followBack(value) : { boxes: [], folded: [] },
    );
  }

  /** The inputs of all that a closed box holds, apart from those that plainly come from within. */
  inputsOfGroup(box: Box): Input[] {
    return bordersOf(box).flatMap((border) => {
      if (!(border instanceof InstructionBox)) return this.followBack(border);
      return this.isBypassed(border) ? [] : this.inputs(border);
    });
  }

  /** Where each element of a computation's result tuple comes from, if that tuple is folded. */
  results(frame: Frame): Input[] {
    const { root } = frame.computation;
    const elements = frame.boxes.has(root) || frame.isExcerpt ? [] : frame.hlo.operands(root);
    return elements.map((instruction) => this.followBack({ frame, instruction, path: [] }));
  }

  private isInPlace(frame: Frame): boolean {
    return frame.caller !== null && frame.owner.isWithin(this.focus);
  }

  private followBack(start: Value): Input {
    const input: Input = { boxes: [], folded: [] };
    let seen: Set<string> | undefined;
    const pending = [start];
    for (const value of pending) {
      // The first value gets no key. Nearly every walk ends there, and keys would dominate its
      // cost.
      if (value !== start) {
        const key = `${value.frame.owner.id} ${value.instruction} ${value.path}`;
        seen ??= new Set();
        if (seen.has(key)) continue;
        seen.add(key);
      }
      const box = value.frame.boxes.get(value.instruction);
      if (box && this.open.has(box) && box.isWithin(this.focus)) {
        for (const frame of box.innerFrames) {
          if (frame.caller?.call.role === "condition") continue;
          pending.push({ frame, instruction: frame.computation.root, path: value.path });
        }
      } else if (box && !this.isBypassed(box)) {
        input.boxes.push(box);
      } else {
        const sources = this.sourcesOf(value);
        if (sources.length === 0) input.folded.push(value.instruction);
        for (const next of sources) pending.push(next);
      }
    }
    return input;
  }

  private sourcesOf(value: Value): Value[] {
    const { frame, instruction, path } = value;
    const opcode = frame.hlo.opcode(instruction);
    const operands = frame.hlo.operands(instruction);
    if (frame.isExcerpt) return [];
    if (opcode === "parameter") return this.argument(value);
    if (opcode === "get-tuple-element") {
      return [
        { frame, instruction: at(operands, 0), path: [tupleIndex(frame, instruction), ...path] },
      ];
    }
    const element = opcode === "tuple" ? operands[path[0] ?? -1] : undefined;
    if (element !== undefined) return [{ frame, instruction: element, path: path.slice(1) }];
    return operands.map((operand) => ({ frame, instruction: operand, path: [] }));
  }

  /** The value that the caller passes for a parameter, if the caller is drawn. */
  private argument({ frame, instruction, path }: Value): Value[] {
    if (!frame.caller || !this.isInPlace(frame)) return [];
    const { box, call } = frame.caller;
    const position = call.operand ?? Number(frame.hlo.literal(instruction));
    const operand = frame.hlo.operands(box.index)[position];
    return operand === undefined ? [] : [{ frame: box.frame, instruction: operand, path }];
  }
}

const borders = new WeakMap<Box, (Value | InstructionBox)[]>();

/**
 * What a box may read from outside: each such operand once, and the parameters that it holds. Most
 * operands in a large group come from within, or repeat.
 */
function bordersOf(box: Box): (Value | InstructionBox)[] {
  return getOrCreate(borders, box, () => {
    const members = box.instructions();
    const known = new Set(members.filter((m) => m.opcode !== "parameter").map((m) => m.index));
    const isNew = (value: Value | null): value is Value => {
      if (!value || known.has(value.instruction)) return false;
      if (value.path.length === 0) known.add(value.instruction);
      return true;
    };
    return members.flatMap<Value | InstructionBox>((member) =>
      member.opcode === "parameter" ? member : operandsOf(member).filter(isNew),
    );
  });
}

/** An operand that needs no edge is null. */
function operandsOf(box: InstructionBox): (Value | null)[] {
  const { frame, index } = box;
  const path = box.opcode === "get-tuple-element" ? [tupleIndex(frame, index)] : [];
  return frame.hlo
    .operands(index)
    .map((instruction, position) =>
      isPassedOn(box, instruction, position) ? null : { frame, instruction, path },
    );
}

function isParameter(box: Box): box is InstructionBox {
  return box instanceof InstructionBox && box.opcode === "parameter";
}

/** Whether a loop passes an element of its state on unchanged. Such an element needs no edge. */
function isPassedOn({ frame, index }: InstructionBox, operand: number, position: number): boolean {
  const { hlo } = frame;
  return (
    frame.caller?.call.role === "body" &&
    index === frame.computation.root &&
    hlo.opcode(operand) === "get-tuple-element" &&
    hlo.opcode(at(hlo.operands(operand), 0)) === "parameter" &&
    tupleIndex(frame, operand) === position
  );
}

/**
 * A get-tuple-element's index. In text that was printed without extra attributes it is NaN, and the
 * walk then follows every element.
 */
function tupleIndex(frame: Frame, instruction: number): number {
  return Number(frame.hlo.attributes(instruction).find(({ key }) => key === "index")?.value);
}
