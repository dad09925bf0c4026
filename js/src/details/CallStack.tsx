import { placeOf } from "../format.ts";
import type { Hlo } from "../model/hlo.ts";
import { withFused } from "../model/lines.ts";
import type { ViewState } from "../state.ts";

/** The calls that led to an instruction, the innermost first. Those in libraries are fainter. */
export function CallStack({ state, hlo, index }: { state: ViewState; hlo: Hlo; index: number }) {
  const named = withFused(hlo, index).findLast((i) => hlo.stack(i).length > 0) ?? index;
  const subject = hlo.stack(index).length > 0 ? index : named;
  const [stack, own] = [hlo.frames(subject), new Set(hlo.stack(subject))];
  // JAX repeats a scan's line once for each of its own internal frames, so repeats are dropped.
  const frames = stack.filter((source, n) => source !== stack[n - 1]).reverse();
  if (frames.length === 0) return <p class="hv-aside">XLA recorded no line for it.</p>;
  return (
    <ul class="hv-stack">
      {frames.map((frame, n) => {
        const { code, text, function: name } = frame;
        return (
          <li key={n} data-library={!own.has(frame) || undefined}>
            <div class="hv-row">
              {code == null ? (
                <code>{placeOf(frame)}</code>
              ) : (
                <button
                  type="button"
                  class="hv-link"
                  title={text ?? undefined}
                  onClick={() => state.showInSource(code, index)}
                >
                  <code>{placeOf(frame)}</code>
                </button>
              )}
              <span class="hv-aside">{name?.split(".<locals>.").at(-1)}</span>
            </div>
            {text && (n === 0 || own.has(frame)) && <code class="hv-source">{text}</code>}
          </li>
        );
      })}
    </ul>
  );
}
