// The nesting of a module: scope > loop, branch or call > fusion > instruction. Boxes are built on
// demand, and a computation that is called twice appears twice.

import type { Item } from "../model/document.ts";
import type { Computation, Hlo } from "../model/hlo.ts";
import type { Call, Group, Result } from "../model/schema.gen.ts";
import type { Address, Excerpt } from "../model/settings.ts";
import { at, getOrCreate } from "../util.ts";

let boxCount = 0;

export abstract class Box {
  readonly id = boxCount++;
  readonly parent: Box | null;
  /** The name that `data-node` and the `selected` trait use for this box. */
  abstract readonly name: string;
  abstract readonly title: string;
  private outermost?: InstructionBox[];

  constructor(parent: Box | null) {
    this.parent = parent;
  }

  get opens(): boolean {
    return true;
  }

  abstract readonly children: Box[];

  /** The boxes from the root down to this one. */
  get path(): Box[] {
    return [...(this.parent?.path ?? []), this];
  }

  isWithin(other: Box): boolean {
    return this.parent !== null && (this.parent === other || this.parent.isWithin(other));
  }

  /** The outermost instructions in this box. An instruction's box returns only itself. */
  instructions(): InstructionBox[] {
    this.outermost ??= this.children.flatMap((child) => child.instructions());
    return this.outermost;
  }
}

/** One call of a computation. */
export class Frame {
  readonly hlo: Hlo;
  readonly computation: Computation;
  /** The box whose children are the computation's outline. */
  readonly owner: Box;
  readonly caller: { box: InstructionBox; call: Call } | null;
  readonly items: Box[];
  /** The box of each instruction. A folded instruction has none. */
  readonly boxes = new Map<number, InstructionBox>();
  /**
   * Whether the frame holds only a query's result. Instructions without a box are then left out,
   * and not folded.
   */
  readonly isExcerpt: boolean;
  readonly groups = new Map<string, GroupBox>();

  constructor(
    hlo: Hlo,
    computation: Computation,
    owner: Box,
    caller: Frame["caller"],
    only?: number[],
  ) {
    this.hlo = hlo;
    this.computation = computation;
    this.owner = owner;
    this.caller = caller;
    this.isExcerpt = only !== undefined;
    this.items = this.build(only ?? computation.items, owner);
  }

  build(items: Item[], parent: Box): Box[] {
    return items.map((item) => {
      if (typeof item === "number") {
        const box = new InstructionBox(parent, this, item);
        this.boxes.set(item, box);
        return box;
      }
      const box = new GroupBox(parent, this, item);
      this.groups.set(item.path, box);
      return box;
    });
  }

  /** The box that draws an instruction of this computation. */
  hostOf(instruction: number): Box {
    return this.boxes.get(instruction) ?? this.boxes.get(this.hlo.host(instruction)) ?? this.owner;
  }
}

export class GroupBox extends Box {
  readonly name: string;
  readonly title: string;
  readonly group: Group;
  readonly children: Box[];

  constructor(parent: Box, frame: Frame, group: Group) {
    super(parent);
    this.name = group.path;
    this.title = group.label;
    this.group = group;
    this.children = frame.build(group.items, this);
  }
}

/** A computation as a box: a root, a loop's body or condition, or a branch. */
export class ComputationBox extends Box {
  readonly name: string;
  readonly title: string;
  readonly frame: Frame;

  constructor(
    parent: Box | null,
    hlo: Hlo,
    computation: Computation,
    caller: Frame["caller"],
    excerpt?: Excerpt,
  ) {
    super(parent);
    this.name = computation.name;
    this.title = excerpt?.title ?? caller?.call.role ?? computation.name;
    this.frame = new Frame(
      hlo,
      computation,
      this,
      caller,
      excerpt?.instructions.toSorted((a, b) => a - b),
    );
  }

  get children(): Box[] {
    return this.frame.items;
  }

  get isCondition(): boolean {
    return this.frame.caller?.call.role === "condition";
  }
}

/** The node inside an open conditional that receives the operand which chooses the branch. */
export class SelectorBox extends Box {
  readonly name: string;
  readonly title = "choose a branch";
  readonly conditional: InstructionBox;
  readonly children = [];

  constructor(conditional: InstructionBox) {
    super(conditional);
    this.name = `${conditional.name}/choice`;
    this.conditional = conditional;
  }

  override get opens(): boolean {
    return false;
  }
}

/** A branch of the pytree of results, inside the open box of the entry's root tuple. */
export class ResultBox extends Box {
  readonly name: string;
  readonly title: string;
  readonly tuple: InstructionBox;
  readonly children: ResultBox[];
  /** The operands of the tuple that it stands for. */
  readonly positions: number[];

  constructor(parent: Box, tuple: InstructionBox, { label, inside }: Result) {
    super(parent);
    this.name = `${parent === tuple ? "results" : parent.name}/${label}`;
    this.title = label;
    this.tuple = tuple;
    const isLeaf = typeof inside === "number";
    this.children = isLeaf ? [] : inside.map((result) => new ResultBox(this, tuple, result));
    this.positions = isLeaf ? [inside] : this.children.flatMap(({ positions }) => positions);
  }

  override get opens(): boolean {
    return this.children.length > 0;
  }
}

export class InstructionBox extends Box {
  readonly frame: Frame;
  readonly index: number;
  private inside?: { frames: Frame[]; children: Box[] };

  constructor(parent: Box, frame: Frame, index: number) {
    super(parent);
    this.frame = frame;
    this.index = index;
  }

  get name(): string {
    return this.frame.hlo.name(this.index);
  }

  get title(): string {
    return this.frame.hlo.operation(this.index).title;
  }

  get opcode(): string {
    return this.frame.hlo.opcode(this.index);
  }

  override get opens(): boolean {
    return this.results.length > 0 || this.bodies.length > 0;
  }

  /** Empty unless this is the entry's root tuple. */
  get results(): Result[] {
    const { hlo } = this.frame;
    return (this.index === hlo.entry.root && hlo.data.results) || [];
  }

  private get bodies(): Call[] {
    return this.frame.hlo.calls(this.index).filter((call) => call.role !== undefined);
  }

  get children(): Box[] {
    return this.expand().children;
  }

  override instructions(): InstructionBox[] {
    return [this];
  }

  get innerFrames(): Frame[] {
    return this.expand().frames;
  }

  private expand(): { frames: Frame[]; children: Box[] } {
    if (this.inside) return this.inside;
    const { hlo } = this.frame;
    const frames: Frame[] = [];
    const children: Box[] = this.results.map((result) => new ResultBox(this, this, result));
    if (this.opcode === "conditional") children.push(new SelectorBox(this));
    // The body is what people open a loop for, so it goes above the condition.
    const rank = ({ role }: Call) => (role === "condition" ? 1 : 0);
    // To save room, the body of a loop that is open from the start has no box of its own.
    const isFirstOpen = hlo.data.firstOpen?.includes(this.index);
    const isControl = this.opcode === "while" || this.opcode === "conditional";
    for (const call of this.bodies.sort((a, b) => rank(a) - rank(b))) {
      const [computation, caller] = [hlo.callee(call), { box: this, call }];
      const isBoxed = isControl && (!isFirstOpen || call.role === "condition");
      const box = isBoxed ? new ComputationBox(this, hlo, computation, caller) : null;
      const frame = box?.frame ?? new Frame(hlo, computation, this, caller);
      frames.push(frame);
      children.push(...(box ? [box] : frame.items));
    }
    this.inside = { frames, children };
    return this.inside;
  }
}

export function holdsArguments(box: Box): boolean {
  return box instanceof GroupBox && box.group.basis === "arguments";
}

/** The arrays that a box of arguments or of results stands for. It is null for any other box. */
export function arraysIn(box: Box): number[] | null {
  if (holdsArguments(box)) return box.instructions().map(({ index }) => index);
  if (box instanceof ResultBox) {
    const operands = box.tuple.frame.hlo.operands(box.tuple.index);
    return box.positions.map((position) => at(operands, position));
  }
  const isResults = box instanceof InstructionBox && box.results.length > 0;
  return isResults ? box.frame.hlo.operands(box.index) : null;
}

export class Tree {
  readonly hlo: Hlo;
  readonly root: ComputationBox;
  excerpt?: Excerpt & { box: Box };
  private readonly frames = new Map<Computation, Frame>();

  constructor(hlo: Hlo) {
    this.hlo = hlo;
    this.root = new ComputationBox(null, hlo, hlo.entry, null);
    this.frames.set(hlo.entry, this.root.frame);
  }

  /**
   * The frame of a computation's first call. A computation that opens inside no caller, such as a
   * reducer, gets a box whose parent is the root.
   */
  frameOf(computation: Computation): Frame {
    return getOrCreate(this.frames, computation, () => {
      for (const caller of computation.callers) {
        const box = this.frameOf(this.hlo.computationOf(caller)).boxes.get(caller);
        const frame = box?.innerFrames.find((inner) => inner.computation === computation);
        if (frame) return frame;
      }
      return new ComputationBox(this.root, this.hlo, computation, null).frame;
    });
  }

  /** The loops and calls that are open in the first view. */
  firstOpen(): Set<Box> {
    return new Set((this.hlo.data.firstOpen ?? []).map((i) => this.boxOf(i)));
  }

  /** The box that draws an instruction, in the first call of its computation. */
  boxOf(instruction: number): Box {
    return this.frameOf(this.hlo.computationOf(instruction)).hostOf(instruction);
  }

  /** Replaces the previous excerpt. Its parent is its computation, so the breadcrumb leads back. */
  addExcerpt(excerpt: Excerpt): ComputationBox {
    const computation = this.hlo.computationOf(at(excerpt.instructions, 0));
    const box = new ComputationBox(
      this.frameOf(computation).owner,
      this.hlo,
      computation,
      null,
      excerpt,
    );
    this.excerpt = { ...excerpt, box };
    return box;
  }

  addressOf(box: Box): Address {
    if (box === this.excerpt?.box) return [-1];
    if (box instanceof ComputationBox && !box.frame.caller) {
      return [this.hlo.computations.indexOf(box.frame.computation)];
    }
    return box.parent ? [...this.addressOf(box.parent), box.parent.children.indexOf(box)] : [];
  }

  boxAt([computation = -1, ...steps]: Address): Box {
    const excerpt = computation < 0 ? this.excerpt?.box : undefined;
    const owner = excerpt ?? this.frameOf(at(this.hlo.computations, computation)).owner;
    return steps.reduce<Box>((box, step) => at(box.children, step), owner);
  }

  /** Finds the box of a group or a computation by name. */
  findBox(name: string): Box | null {
    const holds = (items: Item[]): boolean =>
      items.some((item) => typeof item !== "number" && (item.path === name || holds(item.items)));
    const computation = [this.hlo.entry, ...this.hlo.computations].find(
      (candidate) => candidate.name === name || holds(candidate.items),
    );
    const frame = computation && this.frameOf(computation);
    return frame ? (frame.groups.get(name) ?? frame.owner) : null;
  }
}
