import { useState } from "preact/hooks";
import { SegmentedControl } from "../../components/controls.tsx";
import { FlameGraph } from "../../components/flame/FlameGraph.tsx";
import { LineLink } from "../../components/LineLink.tsx";
import { TablePage } from "../../components/TablePage.tsx";
import { formatBytes } from "../../format.ts";
import { totalBytes } from "../../model/measures.ts";
import type { Buffer } from "../../model/schema.gen.ts";
import { BufferTable, type Grouping, type Props, sumsBy } from "./BufferTable.tsx";
import { LiveBytes } from "./LiveBytes.tsx";

export function MemoryPane(props: Props) {
  const { state, memory } = props;
  const [by, setBy] = useState<Grouping | "Flame">("Buffer");
  const has = (test: (buffer: Buffer) => unknown) => memory.buffers.some(test);
  const offered = {
    Buffer: true,
    Purpose: has(({ purpose }) => purpose),
    Scope: has(({ scope }) => scope && scope !== "unscoped"),
    Line: has(({ code }) => code !== null),
    Argument: has(({ argument }) => argument),
    Flame: state.stage.value.flame,
  };
  const choices = (Object.keys(offered) as (typeof by)[]).filter((choice) => offered[choice]);
  return (
    <TablePage
      label="Memory"
      headline={
        <>
          {memory.isEstimated && "About "}
          <strong>{formatBytes(totalBytes(memory))}</strong>
          {memory.scratch && ` (and up to ${formatBytes(memory.scratch.bytes)} of scratch)`} ={" "}
          {formatBytes(memory.arguments)} arguments + {formatBytes(memory.outputs)} outputs +{" "}
          {formatBytes(memory.temporaries)} temporaries
          {memory.aliases > 0 && ` − ${formatBytes(memory.aliases)} aliased`}
        </>
      }
      control={<SegmentedControl label="Sum by" choices={choices} chosen={by} onChoose={setBy} />}
      notes={memory.note ? [memory.note] : []}
    >
      {offered.Purpose && <Explanation {...props} />}
      {by === "Flame" ? (
        <FlameGraph state={state} measures={["Memory"]} />
      ) : (
        <>
          {memory.curve.length > 0 && <LiveBytes {...props} />}
          <BufferTable key={by} {...props} by={by} />
        </>
      )}
    </TablePage>
  );
}

function Explanation({ state, hlo, memory: { buffers, peakBytes, scratch } }: Props) {
  const parts = sumsBy("Purpose", buffers)
    .filter(({ bytes }) => bytes >= peakBytes / 100)
    .map(({ bytes, purpose }) => `${formatBytes(bytes)} ${purpose}`);
  return (
    <p class="hv-remark">
      Of the {formatBytes(peakBytes)} live at the peak: {parts.join(", ")}.
      {scratch && (
        <>
          {" "}
          The library kernel{" "}
          <button
            type="button"
            class="hv-link"
            onClick={() => state.showInGraph(scratch.instruction)}
          >
            {hlo.name(scratch.instruction)}
          </button>{" "}
          may allocate {formatBytes(scratch.bytes)} more, outside XLA's plan
          {scratch.code !== null && (
            <>
              , for <LineLink state={state} {...scratch} />
            </>
          )}
          .
        </>
      )}
    </p>
  );
}
