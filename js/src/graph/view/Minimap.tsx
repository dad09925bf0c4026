// A small picture of a drawing that has outgrown the view. Pressing or dragging moves the view.

import { useMemo } from "preact/hooks";
import type { Drawing, DrawnBox } from "../layout/drawing.ts";
import type { Rect } from "../layout/geometry.ts";
import type { Camera } from "./camera.ts";
import { kindOf } from "./Shapes.tsx";

const LONGEST_SIDE = 132;
/** A very tall or wide drawing is stretched to this, or its nodes would be too small to see. */
const SHORTEST_SIDE = 52;
/** When this share of a drawing fits in the view, a minimap would hide more than it shows. */
const NEARLY_ALL = 0.75;

interface Props {
  camera: Camera;
  drawing: Drawing;
  selected?: DrawnBox;
  side: "left" | "right";
}

export function Minimap({ camera, drawing, selected, side }: Props) {
  const { bounds } = drawing;
  const inView = camera.inView.value;
  const shapes = useMemo(
    () =>
      [...drawing.drawnBoxes.values()].map((drawn) => (
        <rect
          key={drawn.box.id}
          class={drawn.frame ? "hv-open" : undefined}
          data-kind={kindOf(drawn.box)}
          {...rectOf(drawn.frame ?? drawn)}
        />
      )),
    [drawing],
  );
  if (!inView || shareThatFits(bounds, inView) >= NEARLY_ALL) return null;

  const scale = LONGEST_SIDE / Math.max(bounds.width, bounds.height);
  const follow = (event: PointerEvent) => {
    if (event.buttons !== 1) return;
    const map = event.currentTarget as SVGSVGElement;
    map.setPointerCapture(event.pointerId);
    const pointer = new DOMPoint(event.clientX, event.clientY);
    camera.centreOn(pointer.matrixTransform(map.getScreenCTM()?.inverse()));
  };
  return (
    <svg
      class={`hv-minimap hv-${side}`}
      role="img"
      aria-label="Minimap"
      width={Math.max(SHORTEST_SIDE, bounds.width * scale)}
      height={Math.max(SHORTEST_SIDE, bounds.height * scale)}
      viewBox={`${bounds.x} ${bounds.y} ${bounds.width} ${bounds.height}`}
      preserveAspectRatio="none"
      onPointerDown={follow}
      onPointerMove={follow}
    >
      <g>{shapes}</g>
      {selected && <rect class="hv-mark" {...rectOf(selected)} />}
      <rect class="hv-window" {...inView} />
    </svg>
  );
}

function shareThatFits(bounds: Rect, view: Rect): number {
  return Math.min(1, view.width / bounds.width) * Math.min(1, view.height / bounds.height);
}

function rectOf({ x, y, width, height }: Rect): Rect {
  return { x, y, width, height };
}
